"""Rows of what spans say, to one row of figures for each call. Mirrors `clickhouse/sql.py`."""

import polars as pl
from polars import col, lit, when

from firsttoken import semconv
from firsttoken.report import vocabulary
from firsttoken.report.files.rows import NUMBERS


def sane(value: pl.Expr) -> pl.Expr:
    return when(value.is_between(0, vocabulary.ABSURD, closed="left")).then(value)


def identity(column: str) -> pl.Expr:
    return when(_is_set(column)).then(pl.struct("trace_id", span=col(column)).hash())


def _is_set(column: str) -> pl.Expr:
    return col(column).str.strip_chars_start("0") != ""


def derive(rows: pl.DataFrame) -> pl.DataFrame:
    def since_start(column: str) -> pl.Expr:
        return sane((col(column) - col("start_ns")) / 1e9)

    def place_of(beside: pl.Expr) -> pl.Expr:
        return when(beside != "").then(pl.struct(beside.alias("place"), "model").hash())

    # Where firsttoken read the stream and saw no output, another tool has timed an empty chunk.
    may_fall_back = ~col("measured")
    ours = col("measured") | col("completed") | col("ours_ns").is_not_null()
    ended_without = when(col("measured")).then(col("first_token").is_null())
    marker = (
        when(col("first_token").is_not_null() | col("by_ours").is_not_null())
        .then(lit(vocabulary.OURS))
        .when(col("by_theirs").is_not_null())
        .then(lit(vocabulary.OPENINFERENCE))
        .when(col("ttft").is_not_null())
        .then(lit(vocabulary.ATTRIBUTE))
        .when(ended_without.otherwise(col("completed") | col("failed")) & col("ours_ns").is_null())
        .then(lit(vocabulary.NO_FIRST_TOKEN))
        .otherwise(lit(vocabulary.UNTIMED))
    )
    outcome = (
        when(col("outcome").is_in(vocabulary.OUTCOMES))
        .then("outcome")
        .when("failed")
        .then(lit(semconv.OUTCOME_ERROR))
        .otherwise(lit(vocabulary.UNKNOWN))
    )
    flowing = col("duration") - col("ttft")
    pace = (
        when(col("per_token") > 0)
        .then(1 / col("per_token"))
        .when(
            ~col("measured")
            & ~col("failed")
            & (col("reasoning_tokens").fill_null(0) == 0)
            & (col("output_tokens") > 1)
            & (flowing > 0)
        )
        .then((col("output_tokens") - 1) / flowing)
    )
    # Our attributes count from the SDK's call, and an adopted span can start at another moment.
    call_offset = (col("ours_ns") - col("start_ns")) / 1e9 - col("first_token")
    fallback = when(may_fall_back).then("first_chunk")
    after_headers = (col("first_token") - col("headers")).clip(0)
    program = when(after_headers.is_not_null()).then(
        pl.min_horizontal(col("program").fill_null(0), after_headers)
    )
    has_parts = col("ttft").is_not_null() & col("part_provider").is_not_null()
    slot = col("start_ns") // vocabulary.SAME_START_NS
    place = when(_is_set("parent_id")).then("parent_id").otherwise("process")
    return (
        rows.lazy()
        .with_columns(
            *(sane(col(name)) for name in NUMBERS),
            col("trace_id", "span_id", "parent_id").str.to_lowercase(),
        )
        .with_columns(
            by_ours=since_start("ours_ns"),
            by_theirs=when(may_fall_back).then(since_start("theirs_ns")),
            duration=since_start("end_ns"),
        )
        .with_columns(ttft=pl.coalesce("first_token", "by_ours", "by_theirs", fallback))
        .select(
            *("trace_id", "span_id", "name", "start_ns", "ttft", "duration", "longest_gap"),
            *("stalls", "retries", "input_tokens", "output_tokens", "cache_hit"),
            *(name for name in vocabulary.CAUSE_NUMBERS if not name.startswith("part_")),
            *vocabulary.CAUSE_TEXTS,
            *(when(has_parts).then(f"part_{part}") for part in vocabulary.STREAM_PARTS),
            *(when(col(flag) != "").then(col(flag) == "true") for flag in vocabulary.CAUSE_FLAGS),
            id=identity("span_id"),
            prompt_size=pl.max_horizontal(
                when(col("input_tokens") >= least).then(lit(least, pl.Int32))
                for least in vocabulary.PROMPT_SIZES
            ),
            told_input=when(col("cached_tokens") <= col("input_tokens")).then("input_tokens"),
            told_cached=when(col("cached_tokens") <= col("input_tokens")).then("cached_tokens"),
            parent=identity("parent_id"),
            place=place_of(place),
            root_place=place_of(col("process")),
            slot=slot,
            has_wait=col("ttft").is_not_null(),
            ours=ours,
            marker=marker.cast(pl.Enum(vocabulary.MARKERS)),
            outcome=outcome.cast(pl.Enum(vocabulary.OUTCOMES)),
            call_offset=call_offset.fill_null(0),
            answer=when(col("first_token").is_not_null()).then("first_answer"),
            tokens_per_second=sane(pace),
            wait_headers=(col("ttft") - after_headers).clip(0),
            wait_first_token=after_headers - program,
            wait_program=program,
        )
        .with_columns(told_input_squared=col("told_input") ** 2)
        .collect()
    )


def once_each(spans: pl.DataFrame, turn_ids: pl.Series | None) -> pl.DataFrame:
    """Without the spans that were exported twice, or that another span tells of better."""
    keys = spans.select(
        "id", "parent", "ours", "marker", "start_ns", "span_id", "place", "root_place", "slot"
    )
    keep = keys.select(col("id").is_null() | col("id").is_first_distinct()).to_series()
    if not keys["ours"].all():
        keys = keys.with_row_index("row").filter(keep)
        theirs = _best_of_nested(keys).filter(~col("ours"))
        beside = keys.filter("ours").select("parent", "place", "root_place", "slot")
        if turn_ids is not None:
            # A turn takes in our span that has no parent, and leaves another tool's without one.
            in_turn = beside.join(turn_ids.to_frame("parent"), on="parent", how="semi")
            beside = pl.concat([beside, in_turn.with_columns(place="root_place")])
        for step in (-1, 0, 1):
            shifted = beside.with_columns(col("slot") + step)
            theirs = theirs.join(shifted, on=["place", "slot"], how="anti")
        keep &= spans["ours"].clone().scatter(theirs["row"].sort(), True)
    spans = spans.drop("id", "parent", "ours", "place", "root_place", "slot")
    return spans if keep.all() else spans.filter(keep)


def _best_of_nested(keys: pl.DataFrame) -> pl.DataFrame:
    above = keys.select(parent="id", next_parent="parent", found="id")
    calls = keys.with_columns(call=pl.coalesce("id", col("row").cast(pl.UInt64)))
    for _ in range(vocabulary.MOST_NESTING):
        calls = (
            calls.join(above, on="parent", how="left")
            .with_columns(call=pl.coalesce("found", "call"), parent="next_parent")
            .drop("found", "next_parent")
        )
    ranked = calls.sort(~col("ours"), "marker", "start_ns", "span_id")
    return ranked.filter(col("call").is_first_distinct())
