//! Model guests on a real timeline.

use crate::wire::QUEUE_BYTES;
use crate::*;

const MICROSECOND: u64 = 1_000;
const SECOND: u64 = 1_000_000_000;
const FAST: WireModel = WireModel { bits_per_second: 10 * SECOND, delay: 50 * MICROSECOND, loss: 0.0 };

/// Each node but the last has a cable to the last.
fn star(nodes: usize, wire: WireModel) -> Timeline {
    let cable = |node| [CardPlace { node, card: 0 }, CardPlace { node: nodes - 1, card: node }];
    let cables = Vec::from_iter((0..nodes - 1).map(cable));
    let memory = vec![0_u8; Timeline::size(cables.len()) + 4096].leak().as_mut_ptr();
    // SAFETY: it is zeros, is never freed, and has a page to spare for the alignment.
    let timeline =
        unsafe { Timeline::lay_out(memory.add(memory.align_offset(4096)), nodes, &cables, wire, 7) };
    timeline.end_set_up();
    timeline
}

fn idle(now: u64, wakes_at: u64) -> Readiness {
    Readiness { now, wakes_at, busy_time: 0, has_unread_reply: false }
}

/// The time at which each of these packets arrives, if all are sent at once.
fn arrivals(wire: WireModel, count: usize, length: usize) -> Vec<u64> {
    let (timeline, mut times) = (star(2, wire), Vec::new());
    (0..count).for_each(|_| _ = timeline.send(CardPlace { node: 0, card: 0 }, 0, &vec![0; length]));
    while let Some(now) = Some(timeline.next_arrival(1)).filter(|time| *time != NEVER) {
        timeline.receive(1, now, |_, _| times.push(now));
    }
    times
}

#[test]
fn wire_carries_full_frames_at_its_rate_and_loses_its_share() {
    let slow = WireModel { bits_per_second: 100_000_000, ..FAST };
    let last = *arrivals(slow, 1000, 1514).last().unwrap();
    assert!(last.abs_diff(1000 * 1538 * 80 + 48 * MICROSECOND) <= 2 * MICROSECOND, "{last}");
    let arrived = arrivals(WireModel { loss: 0.1, ..FAST }, 10_000, 60).len();
    assert!((8_900..9_100).contains(&arrived), "{arrived}");
}

#[test]
fn full_queue_drops_and_one_that_wraps_keeps_its_packets_whole() {
    assert_eq!(arrivals(FAST, 1100, (64 << 10) - 16).len(), QUEUE_BYTES >> 16);
    let (timeline, mut next) = (star(2, FAST), 0_u8);
    for number in 0..3000_u64 {
        let packet = vec![number.to_le_bytes()[0]; 60_000];
        timeline.send(CardPlace { node: 0, card: 0 }, number * 60 * MICROSECOND, &packet);
        timeline.receive(1, number * 60 * MICROSECOND, |_, packet| {
            assert!(packet.len() == 60_000 && [packet[0], packet[59_999]] == [next; 2]);
            next = next.wrapping_add(1);
        });
    }
    assert_eq!(usize::from(next), 2998 % 256);
}

#[test]
fn idle_guests_skip_to_the_first_timer_unless_the_clock_is_held() {
    let timeline = star(2, FAST);
    assert_eq!(timeline.try_turn(0, idle(0, 90 * SECOND)), None);
    timeline.hold();
    assert_eq!(timeline.try_turn(1, idle(0, 60 * SECOND)), None);
    assert_eq!(timeline.still_running(), None);
    timeline.release();
    assert_eq!(timeline.try_turn(1, Readiness { has_unread_reply: true, ..idle(0, 60 * SECOND) }), None);
    assert_eq!(timeline.try_turn(0, idle(0, 90 * SECOND)), None);
    assert_eq!(timeline.try_turn(1, idle(0, 60 * SECOND)).unwrap().start, 60 * SECOND);
}

#[test]
fn request_reaches_an_idle_guest_at_the_time_of_the_one_that_is_furthest_on() {
    let timeline = star(2, FAST);
    timeline.hold();
    timeline.try_turn(0, idle(SECOND, NEVER));
    timeline.announce_request(1);
    timeline.release();
    assert_eq!(timeline.try_turn(1, idle(5, NEVER)).unwrap().start, SECOND);
}

#[test]
fn packet_that_the_set_up_left_in_a_guests_past_is_counted_and_holds_nobody_up() {
    let timeline = star(2, FAST);
    timeline.send(CardPlace { node: 0, card: 0 }, 0, &[0; 60]);
    assert_eq!(timeline.try_turn(1, idle(SECOND, NEVER)), None);
    assert_eq!(timeline.try_turn(0, idle(200 * MICROSECOND, 200 * MICROSECOND)), None);
    assert_eq!(timeline.try_turn(1, idle(SECOND, NEVER)), Some(Grant { start: SECOND, end: SECOND }));
    timeline.receive(1, SECOND, |_, _| {});
    assert_eq!((timeline.late_packets(), timeline.next_arrival(1)), (1, NEVER));
}

/// A guest on its own thread that works for 30 µs on each packet and answers it. Clients send the first, and stop
/// after 200 answers. It gives the time of the last packet that it got.
fn echo(timeline: Timeline, node: usize, clients: usize) -> u64 {
    let (mut now, mut last, mut cards) = (0, 0, Vec::from_iter((node < clients).then_some((0, 0))));
    let mut left = if node < clients { 200 } else { 200 * clients };
    while left > 0 || !cards.is_empty() {
        let next_answer = cards.iter().map(|(time, _)| *time).min().unwrap_or(NEVER);
        // A busy host may leave a thread without a CPU for seconds.
        let turn = (0..30).find_map(|_| timeline.await_turn(node, 999_999_999, || idle(now, next_answer)));
        now = turn.unwrap().start;
        for (_, card) in cards.extract_if(.., |(time, _)| *time == now) {
            timeline.send(CardPlace { node, card }, now, &[0; 100]);
        }
        timeline.receive(node, now, |card, _| {
            (left, last) = (left - 1, now);
            cards.extend((left > 0 || node == clients).then_some((now + 30 * MICROSECOND, card)));
        });
    }
    timeline.try_turn(node, idle(now, NEVER));
    last
}

#[test]
fn guests_on_threads_get_every_packet_on_time_and_the_same_times_on_each_run() {
    let run = || {
        let timeline = star(4, FAST);
        let threads = [0, 1, 2, 3].map(|node| std::thread::spawn(move || echo(timeline, node, 3)));
        (threads.map(|thread| thread.join().unwrap()), timeline.late_packets())
    };
    let (times, late) = run();
    // Each way takes 48 µs on the wire, 0.1 µs to be sent, and 30 µs of work. The first has no work.
    assert!(
        times[..3].iter().all(|time| time.abs_diff(400 * 78_100 - 30_000) < 100 * MICROSECOND),
        "{times:?}"
    );
    assert_eq!((late, run().0), (0, times));
}
