/*
 * Build:  cc -o program program.c
 * Run:    ./program FOLDER_ON_NFS [THE_SAME_FOLDER_ON_A_SECOND_MOUNT]
 *
 * It makes its files, drops the caches if it is root, and then prints each
 * step's result, and the NFS calls and bytes of all the steps.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#define K 1024L
#define M (K * K)
#define PATTERN (4 * M + 65 * 4 * K)
#define INTO (buffers + PATTERN)
#define FROM (step * 4 * K)
#define GIVEN_TIME 1100000000
#define STEP(call) (step++, sum = -1, *facts = 0, show(#call, call))

static char *buffers, *folders[2], facts[128];
static int memory, client;
static long step, sum;

static void show(const char *call, long result)
{
	if (result < 0)
		printf("%s => %s\n", call, strerrorname_np(errno));
	else if (*facts)
		printf("%s => %s\n", call, facts + 1);
	else if (sum < 0)
		printf("%s => %ld\n", call, result);
	else
		printf("%s => %ld:%lx\n", call, result, sum);
	fflush(stdout);
}

/* Adds the counters of all NFS mounts, or takes them away. */
static struct { char name[32]; long calls, bytes; } counts[128];
static void count(int sign)
{
	FILE *file = fopen("/proc/self/mountstats", "r");
	char line[4096], name[32];
	long calls, sent, received, i;

	while (fgets(line, sizeof(line), file)) {
		if (sscanf(line, " %31[A-Z_]: %ld %*d %*d %ld %ld", name, &calls, &sent, &received) != 4)
			continue;
		for (i = 0; counts[i].name[0] && strcmp(counts[i].name, name); i++)
			;
		strcpy(counts[i].name, name);
		counts[i].calls += sign * calls;
		counts[i].bytes += sign * (sent + received);
	}
	fclose(file);
}

static long do_drop_caches(void)
{
	int file = open("/proc/sys/vm/drop_caches", O_WRONLY);

	return file < 0 || write(file, "3", 1) < 0 ? -1 : close(file);
}

static void must(int failed, const char *what)
{
	if (failed) {
		perror(what);
		exit(2);
	}
}

/* PART given */
static void fill(const char *path, long size)
{
	int file = creat(path, 0644);

	must(file < 0 || write(file, buffers, size) != size || close(file), path);
}

/* With a negative number of files it is a file, and otherwise a folder. */
static void given(const char *name, int files, long size, int mode, int owner)
{
	char path[256];

	if (files < 0)
		fill(name, size);
	else
		must(mkdir(name, 0777), name);
	for (int i = 0; i < files; i++) {
		sprintf(path, "%s/entry-%d", name, i);
		fill(path, size);
	}
	must((owner && chown(name, owner, owner)) || chmod(name, mode), name);
	must(utimensat(AT_FDCWD, name, (struct timespec[]){ { GIVEN_TIME }, { GIVEN_TIME } }, 0), name);
}

/* PART fd do_open do_close */
static struct { const char *path; int client, file; } files[128];
static int *slot(const char *path)
{
	int i = 0;

	while (files[i].path && (files[i].client != client || strcmp(files[i].path, path)))
		i++;
	files[i].path = path;
	files[i].client = client;
	return &files[i].file;
}

/* PART do_close */
static long do_close(const char *path)
{
	if (*slot(path))
		close(*slot(path));
	return *slot(path) = 0;
}

/* PART fd do_open */
static long do_open(const char *path, int flags)
{
	int file = open(path, flags, 0644);

	if (file < 0)
		return -1;
	if (*slot(path))
		close(*slot(path));
	*slot(path) = file;
	return 0;
}

/* PART fd */
static int fd(const char *path)
{
	return *slot(path) || !do_open(path, O_RDWR) || !do_open(path, O_RDONLY) ? *slot(path) : -1;
}

/* PART done */
static long done(long result)
{
	return result < 0 ? -1 : 0;
}

/* PART become */
static void become(int user, int on_client)
{
	must(setresuid(0, 0, 0) && user, "only root can be another user");
	if (client != on_client)
		must(chdir(folders[client = on_client]), "the second mount");
	must(!geteuid() && (setresgid(user, user, 0) || setresuid(user, user, 0)), "setresuid");
}

/* PART do_read do_aio_read do_read_pieces do_sendfile do_map_read do_readlink do_getxattr */
static long summed(long length)
{
	unsigned long all = 0;
	long i;

	for (i = 0; i + 8 <= length; i += 8)
		all = all * 31 + *(unsigned long *)(INTO + i);
	for (; i < length; i++)
		all = all * 31 + (unsigned char)INTO[i];
	sum = (all ^ all >> 32) & 0xffffffff;
	return length;
}

/* PART do_read */
static long do_read(int file, long offset, long length)
{
	return summed(pread(file, INTO, length, offset));
}

/* PART do_aio_read do_aio_write */
/* The arrays are a struct iocb and a struct io_event. */
static long aio(int is_write, int file, char *buffer, long offset, long length)
{
	long context = 0, request[8] = { 0, 0, is_write | (long)file * (1L << 32), (long)buffer, length, offset }, event[4];

	if (syscall(SYS_io_setup, 1, &context) || syscall(SYS_io_submit, context, 1L, (long *[]){ request }) < 0 ||
	    syscall(SYS_io_getevents, context, 1L, 1L, event, 0L) < 0)
		return -1;
	errno = -event[2];
	return event[2];
}

/* PART do_aio_read */
#define do_aio_read(file, offset, length) summed(aio(0, file, INTO, offset, length))

/* PART do_aio_write */
#define do_aio_write(file, offset, length) aio(1, file, buffers + FROM, offset, length)

/* PART do_read_pieces do_write_pieces */
/* Each order is the distance from one of the 64 pieces to the next. */
enum { FORWARD = 1, BACKWARD = 63, EVERY_OTHER = 2, SCATTERED = 37 };
static long in_pieces(int is_write, int file, long length, int order)
{
	long each = (length + 63) / 64, piece = 0, all = 0, result;

	do {
		result = is_write ? pwrite(file, buffers + FROM + all, each, piece * each) :
				    pread(file, INTO + all, each, piece * each);
		all += result;
	} while (result >= 0 && (piece = (piece + order) % 64));
	return result < 0 ? -1 : all;
}

/* PART do_read_pieces */
#define do_read_pieces(file, length, order) summed(in_pieces(0, file, length, order))

/* PART do_write_pieces */
#define do_write_pieces(file, length, order) in_pieces(1, file, length, order)

/* PART do_sendfile */
static long do_sendfile(int file, long offset, long length)
{
	lseek(memory, PATTERN, SEEK_SET);
	return summed(sendfile(memory, file, &offset, length));
}

/* PART do_fadvise */
static long do_fadvise(int file, int advice)
{
	return (errno = posix_fadvise(file, 0, 0, advice)) ? -1 : 0;
}

/* PART do_write */
static long do_write(int file, long offset, long length)
{
	return pwrite(file, buffers + FROM, length, offset);
}

/* PART do_map_read */
/* The kernel touches the mapping for us, so that a fault is EFAULT and not SIGBUS. */
static long do_map_read(int file, long offset, long length)
{
	char *map = mmap(0, offset + length, PROT_READ, MAP_SHARED, file, 0);
	long result = map == MAP_FAILED ? -1 : pwrite(memory, map + offset, length, PATTERN);

	if (map != MAP_FAILED)
		munmap(map, offset + length);
	return summed(result);
}

/* PART do_map_write */
/* The kernel touches the mapping for us, so that a fault is EFAULT and not SIGBUS. */
static long do_map_write(int file, long offset, long length, int sync)
{
	char *map = mmap(0, offset + length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	long result;

	if (map == MAP_FAILED)
		return -1;
	result = pread(memory, map + offset, length, FROM);
	if (sync && msync(map, offset + length, sync))
		result = -1;
	munmap(map, offset + length);
	return result;
}

/* PART do_copy */
static long do_copy(int from, int to, long offset, long length)
{
	long source = offset, target = offset, result;

	while ((result = copy_file_range(from, &source, to, &target, offset + length - source, 0)) > 0)
		;
	return result < 0 ? -1 : source - offset;
}

/* PART do_clone */
static long do_clone(int from, int to)
{
	return ioctl(to, _IOW(0x94, 9, int) /* FICLONE */, from);
}

/* PART do_stat do_fstat */
#define FACT(holds, ...) ((holds) ? sprintf(strchr(facts, 0), "," __VA_ARGS__) : 0)
static long stat_at(int folder, const char *path, int mask, int flags)
{
	struct statx found;

	if (statx(folder, path, flags, mask, &found))
		return -1;
	if (flags & AT_STATX_DONT_SYNC)
		mask = 0;
	FACT(S_ISREG(found.stx_mode) && mask & STATX_SIZE, "size=%lld", found.stx_size);
	FACT(mask & STATX_MODE, "mode=%o", found.stx_mode);
	FACT(S_ISREG(found.stx_mode) && mask & STATX_NLINK, "links=%u", found.stx_nlink);
	FACT(mask & STATX_UID, "uid=%u,gid=%u", found.stx_uid, found.stx_gid);
	FACT(mask & STATX_MTIME && found.stx_mtime.tv_sec > GIVEN_TIME, "mtime=recent");
	FACT(mask & STATX_MTIME && found.stx_mtime.tv_sec <= GIVEN_TIME, "mtime=%lld", found.stx_mtime.tv_sec);
	return 0;
}

/* PART do_stat */
#define do_stat(path, mask, flags) stat_at(AT_FDCWD, path, mask, flags)

/* PART do_fstat */
#define do_fstat(file) stat_at(file, "", STATX_BASIC_STATS, AT_EMPTY_PATH)

/* PART do_statfs */
#define do_statfs(path) statfs(path, (struct statfs *)INTO)

/* PART do_readlink */
#define do_readlink(path) summed(readlink(path, INTO, 4 * K))

/* PART do_list */
enum { NOTHING, STAT, UNLINK, READ, CHMOD, GETXATTR, AFTER_LISTING = 1 };
static long act(const char *path, int action)
{
	int file;

	switch (action) {
	case STAT: return lstat(path, (struct stat *)INTO);
	case UNLINK: return unlink(path);
	case READ: return (file = open(path, O_RDONLY)) < 0 ? -1 : read(file, INTO, 4 * K) + close(file);
	case CHMOD: return chmod(path, 0600);
	case GETXATTR: return lgetxattr(path, "system.posix_acl_access", INTO, 4 * K);
	}
	return 0;
}

/* It gives the number of entries. */
static long do_list(const char *folder, int action, int after_listing)
{
	static char paths[20000][320];
	DIR *listing = opendir(folder);
	struct dirent *entry;
	long entries = 0;

	if (!listing)
		return -1;
	while (entries < 20000 && (entry = readdir(listing))) {
		if (entry->d_name[0] == '.')
			continue;
		sprintf(paths[entries++], "%s/%s", folder, entry->d_name);
		act(paths[entries - 1], after_listing ? NOTHING : action);
	}
	closedir(listing);
	for (long i = 0; after_listing && i < entries; i++)
		act(paths[i], action);
	return entries;
}

/* PART do_setacl */
/* The mode as a POSIX ACL, in which this user has the group's rights. */
enum { DEFAULT = 1 };
static long do_setacl(const char *path, int user, int mode, int is_default)
{
	int owner = (mode >> 6 & 7) << 16, group = (mode >> 3 & 7) << 16, other = (mode & 7) << 16;
	int acl[] = { 2, 1 | owner, -1, 2 | group, user, 4 | group, -1, 0x10 | group, -1, 0x20 | other, -1 };

	return setxattr(path, is_default ? "system.posix_acl_default" : "system.posix_acl_access", acl, sizeof(acl), 0);
}

/* PART do_touch */
#define LONG_AGO (struct timespec[]){ { 1000000000 }, { 1000000000 } }
#define do_touch(path, ...) utimensat(AT_FDCWD, path, __VA_ARGS__, 0)

/* PART do_mknod */
#define do_mknod(path, mode) mknod(path, mode, 0)

/* PART do_lock */
static long do_lock(int file, int command, int type, long offset, long length)
{
	struct flock lock = { .l_type = type, .l_start = offset, .l_len = length };

	return fcntl(file, command, &lock) ? -1 : lock.l_type;
}

/* PART do_flock */
#define do_flock(file, how) flock(file, (how) | LOCK_NB)

/* PART do_setxattr */
#define do_setxattr(path, name, length) setxattr(path, name, buffers + FROM, length, 0)

/* PART do_getxattr */
static long do_getxattr(const char *path, const char *name)
{
	long length = getxattr(path, name, INTO, 64 * K);

	return summed(length < 0 || !strncmp(name, "user.", 5) ? length : 0);
}

/* PART do_listxattr */
/* It gives the number of the user's attributes. */
static long do_listxattr(const char *path)
{
	long length = listxattr(path, INTO, 64 * K), names = 0;

	for (long i = 0; i < length; i += strlen(INTO + i) + 1)
		names += !strncmp(INTO + i, "user.", 5);
	return length < 0 ? -1 : names;
}

/* PART do_sleep */
#define do_sleep sleep

/* PART main */
int main(int argc, char **argv)
{
	struct timespec start, end;
	long calls = 0, bytes = 0;
	char name[32];
	int own_folder;

	errno = EINVAL;
	must(argc < 2, "name a folder on NFS");
	sprintf(name, "program-%d", getpid());
	for (int i = 0; i < 2; i++)
		must(asprintf(&folders[i], "%s/%s", realpath(argv[i + 1 < argc ? i + 1 : 1], 0), name) < 0, name);
	memory = memfd_create("buffers", 0);
	must(ftruncate(memory, PATTERN + 4 * M), "memfd");
	buffers = mmap(0, PATTERN + 4 * M, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, memory, 0);
	for (unsigned long i = 0; i < PATTERN / 8; i++)
		((unsigned long *)buffers)[i] = (i + 1) * 0x9e3779b97f4a7c15;
	must(mkdir(folders[0], 0777) || chmod(folders[0], 0777) || chdir(folders[0]), folders[0]);
	/* GIVEN */
	must(chdir("/"), "/");
	sync();
	if (do_drop_caches() || do_drop_caches())
		perror("the caches stay warm");
	/* Delegations are returned in the background. */
	sleep(1);
	must(chdir(folders[0]), folders[0]);
	own_folder = fcntl(open(".", O_RDONLY), F_DUPFD, 200);

	count(-1);
	clock_gettime(CLOCK_MONOTONIC, &start);
	/* STEPS */
	for (int file = memory + 1; file < memory + 128; file++)
		close(file);
	syncfs(own_folder);
	clock_gettime(CLOCK_MONOTONIC, &end);
	count(1);

	for (int i = 0; counts[i].name[0]; i++) {
		if (counts[i].calls)
			printf("%s: %ld calls, %ld bytes\n", counts[i].name, counts[i].calls, counts[i].bytes);
		calls += counts[i].calls;
		bytes += counts[i].bytes;
	}
	printf("In all: %ld calls, %ld bytes, %.3f ms\n", calls, bytes,
	       (end.tv_sec - start.tv_sec) * 1e3 + (end.tv_nsec - start.tv_nsec) / 1e6);
	return 0;
}
