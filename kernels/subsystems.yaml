# The subsystem that `kmatrix why` puts each kernel function in.
#
# A function in one of a subsystem's `modules` belongs to it. Otherwise the longest entry of `names` that the function's
# name starts with decides, with leading underscores left out. A function that no name fits belongs where the functions
# on both sides of it in memory do, since the linker keeps each source folder together. Failing that, it is "other".
# A name that ends in `$` must be the whole name. Each value is a list of words with spaces between them.

NFS client:
  modules: nfs nfsv2 nfsv3 nfsv4 nfs_layout_nfsv41_files nfs_layout_flexfiles blocklayoutdriver nfs_localio
  names: nfs_ nfs2_ nfs3_ nfs41_ nfs42_ nfs4_proc_ nfs4_xdr_ nfs4_do_ nfs4_open nfs4_sequence nfs4_schedule_ nfs4_callback_
    pnfs_ filelayout_ ff_layout_ mnt_xdr_ nlmclnt_

nfsd:
  modules: nfsd
  names: nfsd nfssvc_ nfs3svc_ nfs4svc_ nfsaclsvc_ fh_verify fh_compose fh_put fh_update fh_fill_ exp_ svc_export_ expkey_
    svcxdr_ rqst_exp_ nlmsvc_ nlm4svc_

RPC:
  modules: sunrpc auth_rpcgss rpcsec_gss_krb5 rpcrdma lockd grace nfs_acl
  names: rpc_ rpcrdma_ frwr_ rpcauth_ rpcb_ xprt_ xs_ xdr_ svc_ svcauth_ sunrpc_ unx_ nul_ gss_ call_start call_reserve call_refresh
    call_allocate call_encode call_bind call_connect call_transmit call_status call_decode cache_check ip_map_ unix_gid_

network stack:
  modules: ipv6 bridge stp llc macvlan sch_netem tls
  names: tcp_ tcp4_ tcp6_ udp_ udp4_ udp6_ udpv6_ ip_ ip4_ ip6_ ipv4_ ipv6_ inet_ inet6_ icmp sock_ sk_ skb_ sch_ qdisc_ netif_
    netdev_ napi_ net_rx_ net_tx_ dev_queue_ dev_hard_ dev_gro_ gro_ eth_ neigh_ dst_ fib_ fib6_ rt6_ nf_ netlink_ netem_ br_
    macvlan_ cubictcp_ bictcp_ pfifo_ fq_codel_ alloc_skb build_skb kfree_skb consume_skb pskb_ validate_xmit_ lock_sock
    release_sock kernel_sendmsg kernel_sendpage kernel_recvmsg csum_ do_csum xfrm raw_ raw6_ packet_ tls_ net_zcopy
    kmalloc_reserve$ simple_copy_to_iter$

RDMA:
  modules: rdma_rxe ib_core ib_cm ib_uverbs iw_cm rdma_cm mlx4_ib mlx5_ib irdma bnxt_re qedr
  names: rxe_ ib_ rdma_ mlx5_ib_ mlx4_ib_

NIC driver:
  modules: virtio_net virtio_ring virtio virtio_pci virtio_pci_modern_dev virtio_pci_legacy_dev net_failover failover
    e1000 e1000e igb igbvf igc ixgbe ixgbevf i40e iavf ice tg3 bnx2x bnxt_en mlx4_core mlx4_en mlx5_core r8169 sfc vmxnet3
    hv_netvsc ena
  names: virtnet_ virtqueue_ vring_ vp_ virtio_ e1000 igb_ ixgbe i40e_ mlx4_ mlx5 bnxt_ detach_buf_ receive_buf$
    receive_mergeable try_fill_recv$ page_to_skb$ start_xmit$ free_old_xmit skb_recv_done$ skb_xmit_done$ dql_ sg_ dma_
    iowrite ioread

memory copies:
  names: memcpy memmove memset copy_user rep_movs_ rep_stos_ copy_to_user copy_from_user copy_to_iter copy_from_iter
    copy_page copy_folio_ copyin$ copyout$ clear_page$ clear_pages clear_highpage clear_user iov_iter_ fault_in_
    get_user_ put_user_ check_object_size check_heap_object check_stack_object virt_addr_valid

memory management:
  names: alloc_pages alloc_frozen_ free_pages free_unref_ free_frozen_ free_pcppages_ free_one_page get_page_from_ rmqueue
    folio folios_ page_ pagevec_ pagecache_ filemap_ xa_ xas_ radix_tree_ kmem_cache_ kmalloc kfree kvfree slab_ vmalloc vm_ vma_ mmap_
    zone_ lru_ lruvec_ mod_node_ mod_zone_ mod_lruvec_ mod_memcg_ mod_objcg_ memcg_ mem_cgroup_ obj_cgroup_ try_charge
    charge_memcg uncharge_ cgroup_rstat_ mempool_ mempolicy_ policy_node workingset_ shrink_ compact_ swap_ truncate_
    invalidate_ balance_dirty_ wb_ bdi_ writeback_ write_cache_pages do_writepages tag_pages_ readahead_ read_pages handle_mm_fault
    do_anonymous_page do_user_addr_fault exc_page_fault asm_exc_page_fault unmap_ release_pages put_pages_ put_page
    post_alloc_hook prep_ should_fail percpu_counter_ fprop_ generic_perform_write grab_cache_page unlock_page mark_page_
    set_page_ end_page_ wait_on_page_ flush_tlb native_flush_tlb

file system:
  modules: ext4 jbd2 mbcache xfs btrfs squashfs netfs fscache
  names: vfs_ ksys_ x64_sys_read x64_sys_write x64_sys_pread x64_sys_pwrite ext4_ jbd2_ xfs_ xlog_ btrfs_ shmem_ squashfs_ iomap_
    inode_ iput igrab iget d_ dput dget dentry_ path_ lookup_ link_path_ walk_component do_filp_ do_sys_open do_dentry_ filp_ fput
    fget fdget file_ mnt_ mntput mntget splice_ pipe_ fsnotify locks_ posix_ generic_file_ generic_write_ generic_permission
    simple_ proc_ seq_ sysfs_ kernfs_ rw_verify_area current_time touch_atime atime_ mark_inode_ exportfs_ errseq_ netfs_ fscache_

block layer:
  modules: virtio_blk nvme nvme_core sd_mod scsi_mod libata ahci loop
  names: blk_ bio_ blkdev_ submit_bio virtblk_ virtio_queue_rq nvme_ scsi_ ata_ elv_ sbitmap_ bdev_

crypto:
  modules: aesni_intel crypto_simd cryptd ghash_clmulni_intel gf128mul krb5 krb5enc aes_generic libaes cts cbc ecb ctr gcm hmac
    ghash_generic sha1_ssse3 crc32_generic
  names: crypto_ aes aesni_ sha1 sha256 sha512 md5_ hmac_ cmac_ cbc_ cts_ gcm_ ghash_ skcipher_ shash_ ahash_ aead_ scatterwalk_
    chacha blake2s crc32 gf128mul_ krb5_ get_random_

security:
  names: security_ apparmor_ aa_ selinux_ avc_ tomoyo_ bpf_lsm_ ima_ evm_ cap_ hook_ audit_
    prepare_creds put_cred override_creds revert_creds map_id_ free_uid key_

# These serve every subsystem.
locks and helpers:
  names: raw_spin_ raw_read_ raw_write_ native_queued_spin_ pv_queued_spin_ queued_ mutex_ down_read down_write up_read
    up_write rwsem_ osq_ rcu_read_ srcu_read_ lockref_ local_bh_ atomic_dec_and_lock refcount_ preempt_count_
    cond_resched rcu_all_qs sct__ list_ llist_ rb_ bitmap_ find_first_ find_next_ find_last_ idr_ ida_ strlen strnlen strcmp
    strncmp strscpy strcpy strncpy memcmp memchr sized_strscpy siphash_ rhashtable_ x86_indirect_ x86_return_thunk
    entry_syscall_ do_syscall_ x64_sys_call syscall_ exit_to_user_mode

debugging:
  names: kasan_ asan_ kmsan_ kcsan_ kfence_ lock_acquire lock_release lockdep_ debug_ unwind_ orc_ stack_trace_ stack_depot_
    arch_stack_walk trace_ traceiter_ ring_buffer_ ftrace_

# These three grow with a sample's time, or are not the kernel's work. They are shown apart, and get no verdict.
scheduler and timers:
  names: schedule sched_ pick_ enqueue_task enqueue_entity dequeue_task dequeue_entit update_curr update_load_avg update_rq_clock
    update_cfs_ update_min_vruntime update_blocked_ update_sd_ update_process_times update_wall_time update_vsyscall
    update_fast_timekeeper set_next_ put_prev_ try_to_wake_up ttwu_ wake_up wakeup_ check_preempt_ select_task_rq select_idle_
    load_balance newidle_ nohz_ task_tick_ finish_task_switch switch_to switch_mm switch_fpu save_fpregs restore_fpregs
    psi_ cpuacct_ account_ calc_global_ calc_load_ avg_vruntime reweight_ place_entity resched_curr hrtimer_ timer_ timerqueue_ tick_
    ktime_get timekeeping_ clockevents_ clocksource_ run_timer run_local_timers run_posix_cpu next_timer_ get_next_timer_ tmigr_
    lock_timer_base calc_wheel_index native_load_gs_index asm_load_gs_index native_load_tls restore_regs_ call_rcu
    refresh_cpu_vm_stats vmstat_
    mod_timer read_tsc native_sched_clock read_hpet hpet_ lapic_ native_apic_ apic_ sysvec_ asm_sysvec_ irq_ irqentry_ irqtime_ common_interrupt
    asm_common_interrupt handle_irq handle_edge_irq handle_softirqs do_softirq raise_softirq note_interrupt add_interrupt_randomness
    fast_mix error_entry error_return rcu_ note_gp_changes ct_ do_idle cpu_startup_entry cpuidle_ arch_cpu_idle_ default_idle_call
    worker_ process_one_work queue_work kick_pool pwq_ wq_worker_ insert_work prepare_to_wait finish_wait perf_

idle:
  names: default_idle$ native_safe_halt pv_native_safe_halt arch_safe_halt arch_cpu_idle$ poll_idle intel_idle mwait_idle acpi_idle_
    acpi_safe_halt acpi_processor_ffh_cstate_enter io_idle cpu_idle_poll cpuidle_enter_state amd_e400_idle

user space: {}
