"""The choice of the path and its division, from made-up stretches."""

import pytest

from firsttoken.turns.steps import division, routes
from firsttoken.turns.steps.division import CallOnTrack
from firsttoken.turns.steps.pace import Pace
from firsttoken.turns.steps.path import PathFinder
from firsttoken.turns.steps.tracks import Awaits, Hold, Kind, Place, Stretch, Track, Whose

OURS, THEIRS = object(), object()
END, FUTURE, MESSAGE = Awaits.END, Awaits.FUTURE, Awaits.MESSAGE
#: A sample comes this long after the start of a stretch, and this long before its end.
HALF = 0.005


def stay(name, start, end, awaits=Awaits.OUTSIDE, whose=Whose.PROGRAM, **more):
    place = name and Place(name, "app.py", 1, None, whose)
    more = {"samples": round((end - start) / 2 / HALF), "keeps_moving": False, **more}
    return Stretch(place, start, start + HALF, end - HALF, awaits, **more)


def work(parent, *stretches, kind=Kind.TASK, created=None, group=OURS, ends=True, **fields):
    began = stretches[0].start
    track = Track(kind, group, parent, began if created is None else created, began)
    track.stretches, track.is_awaited = list(stretches), True
    if ends:
        track.last_alive, track.ended_by = stretches[-1].last_seen, stretches[-1].last_seen + HALF
        track.was_cancelled = False
    vars(track).update(fields)
    return track


def handler(*stretches, **fields):
    return work(None, *stretches, **{"ends": False, **fields})


def path_to(until, main, *others, caller=None, workers=()):
    finder = PathFinder(0.0, main, OURS, [main, *others], dict(workers))
    return finder.find(caller or main, 0.0, until)


def steps(path, in_calls=()):
    found = division.steps_of(path, in_calls)
    return [(s.place.function, s.state, round(s.start, 2), round(s.duration, 2)) for s in found]


def test_of_two_things_awaited_together_the_one_that_ended_last():
    main = handler(stay("load", 0, 0.2), stay("chat", 0.2, 0.7, END))
    short, long = work(main, stay("short", 0.2, 0.4)), work(main, stay("long", 0.2, 0.7))

    assert steps(path_to(0.7, main, short, long)) == [
        ("load", "waiting", 0, 0.2),
        ("long", "waiting", 0.2, 0.5),
    ]


def test_work_that_began_early_takes_the_place_of_what_ran_beside_it():
    main = handler(stay("beside", 0, 0.3), stay("chat", 0.3, 0.6, END))

    assert steps(path_to(0.6, main, work(main, stay("early", 0, 0.6)))) == [
        ("early", "waiting", 0, 0.6)
    ]


@pytest.mark.parametrize("awaits", [Awaits.OUTSIDE, END, FUTURE])
def test_work_that_nobody_awaits_gets_nothing_though_it_ends_at_the_same_moment(awaits):
    main = handler(stay("search", 0, 0.3, awaits))
    title = work(main, stay("title", 0, 0.3), is_awaited=False)

    assert steps(path_to(0.3, main, title)) == [("search", "waiting", 0, 0.3)]


@pytest.mark.parametrize(("winner", "loser"), [(False, True), (None, True), (False, None)])
def test_the_loser_of_a_race_gets_nothing(winner, loser):
    main = handler(stay("chat", 0, 0.3, END))
    lost = work(main, stay("lost", 0, 0.3), was_cancelled=loser)
    won = work(main, stay("won", 0, 0.3), was_cancelled=winner)

    assert steps(path_to(0.3, main, lost, won)) == [("won", "waiting", 0, 0.3)]


def test_cancelled_work_counts_only_while_it_was_awaited():
    main = handler(stay("search", 0, 0.3), stay("chat", 0.3, 0.5, END))
    late = work(main, stay("late", 0, 0.5), was_cancelled=True)

    assert steps(path_to(0.5, main, late)) == [
        ("search", "waiting", 0, 0.3),
        ("late", "waiting", 0.3, 0.2),
    ]


def test_a_wait_that_times_out_stays_with_the_code_that_waited():
    main = handler(stay("chat", 0, 0.5, END))
    quick, slow = work(main, stay("quick", 0, 0.1)), work(main, stay("slow", 0, 2), ends=False)

    assert steps(path_to(0.5, main, quick, slow)) == [("chat", "waiting", 0, 0.5)]
    assert steps(path_to(0.5, main, quick)) == [("quick", "waiting", 0, 0.1)]


def test_a_message_leads_to_the_work_that_moved_on():
    main = handler(stay("chat", 0, 0.3, MESSAGE))
    idle = work(main, stay("idle", 0, 1), ends=False)
    producer = work(main, stay("search", 0, 0.3), stay("more", 0.3, 1), ends=False)

    assert steps(path_to(0.3, main, idle, producer)) == [("search", "waiting", 0, 0.3)]


def test_a_job_is_queued_until_it_begins_and_a_librarys_goes_to_who_awaits_it():
    main = handler(stay("chat", 0, 0.5, END))
    get = stay("requests.get", 0.2, 0.5, whose=Whose.LIBRARY, cpu=0.0)
    path = path_to(0.5, main, work(main, get, kind=Kind.JOB, created=0.0))

    assert steps(path) == [("chat", "queued", 0, 0.2), ("chat", "waiting", 0.2, 0.3)]
    assert path[-1].place.library == "requests"


def holding(name, start, end, holder=None):
    return Hold(holder, [stay(name, start, end, blocks_loop=True, keeps_moving=True, cpu=0.2)])


def test_only_the_holds_that_end_a_wait_have_held_it_up():
    holds = [holding("early", 0.1, 0.2), holding("one", 0.4, 0.6), holding("two", 0.6, 0.8)]
    main = handler(stay("search", 0, 0.8), holds=holds)

    assert steps(path_to(0.8, main)) == [
        ("search", "waiting", 0, 0.4),
        ("one", "held_up", 0.4, 0.2),
        ("two", "held_up", 0.6, 0.2),
    ]


def test_the_turns_own_hold_on_the_loop_is_running():
    main = handler(stay("search", 0, 0.4))
    main.holds = [holding("index", 0.1, 0.4, work(main, stay("index", 0, 0.4)))]

    assert steps(path_to(0.4, main))[1:] == [("index", "running", 0.1, 0.3)]


def test_the_time_before_a_workers_new_task_is_queued():
    main = handler(stay("join", 0, 0.1), ends=True)
    task = work(None, stay("answer", 0.6, 0.9), group=THEIRS, ends=False)
    task.entry = task.stretches[0].place

    assert steps(path_to(0.9, main, task, caller=task, workers={task: -1.0})) == [
        ("join", "waiting", 0, 0.1),
        ("answer", "queued", 0.1, 0.5),
        ("answer", "waiting", 0.6, 0.3),
    ]


def test_a_worker_that_was_not_sampled_is_not_said_to_have_queued():
    main = handler(stay("chat", 0, 0.5, MESSAGE))
    worker = Track(Kind.TASK, THEIRS, None, None, 0.5)

    assert steps(path_to(0.5, main, caller=worker, workers={worker: float("-inf")})) == []


def test_what_no_sample_came_near_is_unnamed():
    before, after = stay("before", 0, 0.2), stay("after", 0.9, 1.0)

    assert steps(path_to(1.0, handler(before, after))) == [
        ("before", "waiting", 0, pytest.approx(0.245, abs=0.006)),
        ("after", "waiting", 0.9, 0.1),
    ]


def test_a_function_that_one_sample_found_is_no_step():
    main = handler(stay("seen_once", 0, 0.03, samples=1), stay("search", 0.03, 0.3))

    assert [name for name, *_ in steps(path_to(0.3, main))] == ["search"]


@pytest.mark.parametrize(
    ("cpu", "may_have_run", "state"),
    [(0.29, False, "running"), (0.06, False, "running"), (0.01, False, "waiting"), (0, True, None)],
)
def test_a_threads_state_follows_its_share_of_a_processor(cpu, may_have_run, state):
    stretch = stay("rank", 0, 0.3, keeps_moving=True, cpu=cpu, may_have_run=may_have_run)

    assert steps(path_to(0.3, handler(stretch, kind=Kind.THREAD))) == [("rank", state, 0, 0.3)]


def test_only_calls_on_the_path_count_and_steps_leave_them_out():
    main = handler(stay("chat", 0, 0.6, END))
    awaited, title = work(main, stay("plan", 0, 0.6)), work(main, stay("title", 0, 0.4))
    path = path_to(0.6, main, awaited, title)

    assert division.time_on_path(CallOnTrack(0, 0.4, False, title), path) is None
    assert division.time_on_path(CallOnTrack(0.1, 0.4, False, awaited), path) == (0.1, 0.4)
    assert steps(path, [(0.1, 0.4)]) == [("plan", "waiting", 0, 0.1), ("plan", "waiting", 0.4, 0.2)]


def test_the_longest_steps_are_kept_in_their_order():
    ends = [0.03 * n + 0.0005 * n * n for n in range(41)]
    main = handler(*(stay(f"f{n}", ends[n], ends[n + 1]) for n in range(40)))
    kept = division.longest(division.steps_of(path_to(ends[-1], main), ()))

    assert [step.place.function for step in kept] == [f"f{n}" for n in range(8, 40)]


@pytest.mark.parametrize(("turns", "cost"), [(1, 1e-4), (50, 4e-4), (256, 5e-3)])
def test_the_pace_keeps_to_both_shares_of_a_processor(turns, cost):
    pace, elapsed, rounds = Pace(), 0.0, 0
    while elapsed < 60:
        pause = pace.pause(is_eventful=True)
        pace.earn(pause, turns)
        pace.spend(cost)
        elapsed, rounds = elapsed + pause, rounds + 1

    assert rounds * cost / elapsed <= min(0.03, 0.005 * turns)


def test_a_route_with_parameters_stops_being_sampled_without_hiding_one_that_asks():
    routes.forget_all()
    for number in range(routes.FIRST_REQUESTS):
        assert routes.expected("GET", f"/items/{number}") is None
        routes.note_request("GET", f"/items/{number}", "/items/{id}")
    assert not routes.expected("GET", "/items/new").is_sampled
    assert routes.expected("POST", "/items/new") is None

    routes.note_turn("GET", "/items/chat", was_handed_over=False)
    assert routes.expected("GET", "/items/chat") is None
    routes.forget_all()
