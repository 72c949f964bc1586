"""Every event, item, part, stop reason and usage field in the installed SDKs' types is classified.

When a release adds one, decide what it means, teach the reader if it has to know, and list it here.
"""

import importlib.metadata
from typing import NamedTuple

import pytest

from firsttoken.dialects.anthropic_messages import read_messages_event
from firsttoken.dialects.bedrock_converse import read_converse_event
from firsttoken.dialects.chat_variants import read_groq_chunk
from firsttoken.dialects.cohere import read_v1_event, read_v2_event
from firsttoken.dialects.gemini import GeminiReply, read_gemini_chunk
from firsttoken.dialects.gemini_interactions import InteractionReply, read_interaction_event
from firsttoken.dialects.gemini_live import read_live_output
from firsttoken.dialects.ollama import read_ollama_chunk
from firsttoken.dialects.openai_media import read_image_event, read_transcription_event
from firsttoken.dialects.openai_realtime import read_realtime_event
from firsttoken.dialects.openai_responses import read_responses_event
from firsttoken.facts import Reply
from firsttoken.timing.output import as_output
from tests.dialects.sdk_types import listed, listed_by_botocore
from tests.support.must_run import does_not_apply
from tests.support.sdks import older_than

pytestmark = pytest.mark.also_in("each-sdk")


def classes(**names):
    """`work` is a sign that the provider is working, and `silent` is neither that nor output."""
    return {name: kind for kind, some in names.items() for name in some.split()}


def events_of(*items, last):
    return " ".join(f"response.{item}.{event}" for item in items for event in last.split())


FINISH_REASONS = classes(
    complete="""stop length tool_calls function_call content_filter model_length
        max_output_tokens max_messages steered
        end_turn max_tokens stop_sequence tool_use pause_turn refusal compaction
        model_context_window_exceeded guardrail_intervened content_filtered
        STOP MAX_TOKENS CONTINUATION SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII
        IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION ESCALATION MODEL_ARMOR
        COMPLETE STOP_SEQUENCE TOOL_CALL""",
    error="""error reasoning_deadline_exceeded server_timeout schema_enforcement_failed
        malformed_model_output malformed_tool_use
        OTHER IMAGE_OTHER NO_IMAGE MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL
        TOO_MANY_TOOL_CALLS MISSING_THOUGHT_SIGNATURE PUP_LIMITED_DISABLED
        ERROR ERROR_LIMIT ERROR_TOXIC TIMEOUT USER_CANCEL""",
    unfinished="FINISH_REASON_UNSPECIFIED",
)
BLOCK_REASONS = classes(
    complete="SAFETY OTHER BLOCKLIST PROHIBITED_CONTENT IMAGE_SAFETY MODEL_ARMOR JAILBREAK",
    unfinished="BLOCKED_REASON_UNSPECIFIED",
)
STATUSES = classes(complete="completed incomplete in_progress queued", error="failed cancelled")
RESPONSES_EVENTS = classes(
    text="response.output_text.delta",
    refusal="response.refusal.delta",
    reasoning=events_of("reasoning_text", "reasoning_summary_text", last="delta"),
    audio=events_of("audio", "audio.transcript", last="delta"),
    image="response.image_generation_call.partial_image",
    tool_call="""response.function_call_arguments.delta response.custom_tool_call_input.delta
        response.mcp_call_arguments.delta response.code_interpreter_call_code.delta
        response.shell_call_command.added response.shell_call_command.delta""",
    work=f"""{events_of("web_search_call", last="in_progress searching completed")}
        {events_of("file_search_call", last="in_progress searching completed")}
        {events_of("code_interpreter_call", last="in_progress interpreting completed")}
        {events_of("image_generation_call", last="in_progress generating completed")}
        {events_of("mcp_call", "mcp_list_tools", last="in_progress completed failed")}
        {events_of("mcp_call_arguments", "code_interpreter_call_code", last="done")}
        response.compaction.compacting response.shell_call_output_content.delta""",
    silent=f"""error response.created response.queued response.in_progress response.completed
        response.incomplete response.failed response.output_text.annotation.added
        {events_of("output_item", "content_part", "reasoning_summary_part", last="added done")}
        {events_of("output_text", "refusal", "audio", "audio.transcript", last="done")}
        {events_of("reasoning_text", "reasoning_summary_text", last="done")}
        {events_of("function_call_arguments", "custom_tool_call_input", last="done")}
        {events_of("shell_call_command", "shell_call_output_content", last="done")}""",
)
RESPONSES_ITEMS = classes(
    tool_call="""function_call custom_tool_call computer_call apply_patch_call local_shell_call
        shell_call web_search_call file_search_call code_interpreter_call image_generation_call
        mcp_call mcp_approval_request tool_search_call clock_call video_metadata_call
        video_read_call multi_agent_call program""",
    work="""reasoning compaction mcp_list_tools agent_message function_call_output
        custom_tool_call_output computer_call_output apply_patch_call_output shell_call_output
        local_shell_call_output tool_search_output clock_call_output video_metadata_call_output
        video_read_call_output multi_agent_call_output program_output""",
    silent="""message mcp_approval_response additional_tools configuration_update
        current_time_reminder reasoning_deadline""",
)
MESSAGES_BLOCKS = classes(
    text="text compaction",
    reasoning="thinking redacted_thinking",
    tool_call="tool_use server_tool_use mcp_tool_use",
    work="""fallback web_search_tool_result web_fetch_tool_result code_execution_tool_result
        bash_code_execution_tool_result text_editor_code_execution_tool_result mcp_tool_result
        tool_search_tool_result advisor_tool_result""",
    silent="container_upload mcp_tool_listing",
)
MESSAGES_DELTAS = classes(
    text="text_delta compaction_delta",
    reasoning="thinking_delta",
    tool_call="input_json_delta",
    silent="signature_delta citations_delta",
)
CHAT_DELTAS = classes(
    text="content",
    refusal="refusal",
    reasoning="reasoning",
    audio="audio",
    tool_call="tool_calls function_call executed_tools",
    silent="role annotations index metadata tool_call_id",
)
CHAT_PARTS = classes(
    text="text",
    reasoning="thinking",
    image="image_url",
    silent="""reference tool_reference document_url file tool_file input_audio resource
        resource_link UNKNOWN""",
)
GEMINI_PARTS = classes(
    text="text audio_transcription",
    image="inline_data file_data",
    tool_call="function_call executable_code tool_call",
    work="code_execution_result tool_response",
    silent="""thought thought_signature function_response media_processing media_resolution
        part_metadata audio_metadata document_metadata image_metadata speech_metadata
        spreadsheet_metadata video_metadata""",
)
CONVERSE_DELTAS = classes(
    text="text",
    reasoning="reasoningContent",
    tool_call="toolUse",
    image="image",
    work="toolResult",
    silent="citation",
)
CONVERSE_STARTS = classes(tool_call="toolUse", work="toolResult", silent="image")
COHERE_V2_EVENTS = classes(
    text="content-start content-delta",
    reasoning="tool-plan-delta",
    tool_call="tool-call-start tool-call-delta",
    silent="message-start message-end content-end tool-call-end citation-start citation-end debug",
)
COHERE_V1_EVENTS = classes(
    text="text-generation",
    tool_call="tool-calls-chunk tool-calls-generation search-queries-generation",
    work="search-results",
    silent="stream-start stream-end stream-error citation-generation debug",
)
OLLAMA_MESSAGE = classes(
    text="content",
    reasoning="thinking",
    tool_call="tool_calls",
    image="images",
    silent="role tool_name",
)

# The names below are only sorted into those that a reader uses, and those that tell it nothing.
USAGE_FIELDS = classes(
    read="""prompt_tokens completion_tokens total_tokens prompt_tokens_details cached_tokens
        completion_tokens_details cache_write_tokens reasoning_tokens rejected_prediction_tokens
        num_cached_tokens input_tokens output_tokens input_tokens_details output_tokens_details
        cache_creation_input_tokens cache_read_input_tokens thinking_tokens iterations
        message fallback_message tokens billed_units prompt_token_count candidates_token_count
        thoughts_token_count cached_content_token_count
        inputTokens outputTokens cacheReadInputTokens cacheWriteInputTokens""",
    part_of_a_count_that_is_read="""audio_tokens image_tokens text_tokens accepted_prediction_tokens
        cache_write_tokens_details cache_creation cacheDetails cache_tokens_details
        candidates_tokens_details prompt_tokens_details""",
    not_the_answering_models="""advisor_message compaction tool_use_prompt_token_count
        tool_use_prompt_tokens_details total_token_count totalTokens""",
    no_count_of_tokens="""queue_time prompt_time completion_time total_time prompt_audio_seconds
        service_tier inference_geo speed traffic_type server_tool_use fallback_credit api_version
        warnings""",
)
FRAMING = classes(
    read="""message_start message_delta message_stop content_block_start content_block_delta
        content_block_stop contentBlockStart contentBlockDelta contentBlockStop messageStop metadata
        chunk text redactedContent signature model done done_reason message response thinking image
        completed eval_count prompt_eval_count""",
    raised_by_the_sdk="""internalServerException modelStreamErrorException modelTimeoutException
        serviceUnavailableException throttlingException validationException""",
    no_output="""messageStart created_at context logprobs total total_duration load_duration
        prompt_eval_duration eval_duration output_text refusal reasoning_text summary_text""",
)

# Sockets, speech and Interactions. `placed` is read only to tell where a response starts or ends.
SOCKET_EVENTS = RESPONSES_EVENTS | classes(
    silent="""response.steer.accepted response.steer.pending response.steer.failed
        content_part_buffer.created content_part_buffer.appended content_part_buffer.deleted"""
)
SOCKET_COMMANDS = classes(
    placed="response.create",
    silent="""response.steer content_part_buffer.create content_part_buffer.append
        content_part_buffer.delete""",
)
REALTIME_EVENTS = classes(
    audio="response.output_audio.delta response.audio.delta output_audio_buffer.started",
    text="response.output_text.delta response.text.delta",
    tool_call="response.function_call_arguments.delta response.mcp_call_arguments.delta",
    work=f"""response.mcp_call_arguments.done
        {events_of("mcp_call", last="in_progress completed failed")}""",
    silent=f"""error response.created response.done
        {events_of("output_item", "content_part", last="added done")}
        {events_of("output_audio_transcript", "audio_transcript", last="delta done")}
        {events_of("output_audio", "audio", "output_text", "text", last="done")}
        response.function_call_arguments.done output_audio_buffer.stopped
        output_audio_buffer.cleared""",
)
REALTIME_SESSION = classes(
    placed="""session.created session.updated input_audio_buffer.speech_started
        input_audio_buffer.speech_stopped input_audio_buffer.timeout_triggered""",
    silent="""conversation.created conversation.item.created conversation.item.added
        conversation.item.done conversation.item.deleted conversation.item.retrieved
        conversation.item.truncated conversation.item.input_audio_transcription.completed
        conversation.item.input_audio_transcription.delta
        conversation.item.input_audio_transcription.failed
        conversation.item.input_audio_transcription.segment input_audio_buffer.cleared
        input_audio_buffer.committed input_audio_buffer.dtmf_event_received rate_limits.updated
        mcp_list_tools.in_progress mcp_list_tools.completed mcp_list_tools.failed
        transcription_session.updated""",
)
REALTIME_REASONS = classes(
    cancelled="turn_detected client_cancelled", complete="max_output_tokens content_filter"
)
LIVE_EVENTS = classes(
    audio="session.output_transcript.delta",
    placed="""session.started session.input_transcript.delta session.delegation.created
        response.event error""",
    silent="""session.output_audio.delta session.updated session.closed session.usage.updated
        session.input_audio.muted session.input_audio.unmuted session.input_audio.append
        session.output_audio.fixture.playing session.output_audio.fixture.played
        session.instructions.appended session.thinking.appended session.commentary.appended
        decision.event decision.item.created decision.item.deleted info transport.dtmf.received
        transport.dtmf.send transport.dtmf.sent transport.ringing transport.answered
        transport.failed""",
)
TRANSCRIPTION_EVENTS = classes(
    text="transcript.text.delta transcript.text.segment transcript.text.done"
)
IMAGE_EVENTS = classes(
    image="""image_generation.partial_image image_generation.completed image_edit.partial_image
        image_edit.completed"""
)
GEMINI_LIVE_FIELDS = classes(
    output="server_content model_turn tool_call",
    placed="""turn_complete turn_complete_reason generation_complete interrupted usage_metadata
        tool_call_cancellation voice_activity voice_activity_detection_signal""",
    silent="""setup_complete go_away session_resumption_update grounding_metadata
        url_context_metadata input_transcription interim_input_transcription output_transcription
        waiting_for_input interaction_status""",
)
GEMINI_LIVE_PARTS = classes(
    text="text", image="inlineData", tool_call="executableCode", work="codeExecutionResult"
)
INTERACTION_EVENTS = classes(
    output="step.start step.delta",
    placed="interaction.created interaction.completed error",
    silent="interaction.status_update step.stop UNKNOWN",
)
INTERACTION_STATUSES = classes(
    complete="""completed requires_action requires_continuation incomplete budget_exceeded idle
        in_progress queued""",
    error="failed cancelled",
)
GOOGLES_TOOLS = ["code_execution", "file_search", "google_maps", "google_search", "retrieval"]
GOOGLES_TOOLS += ["mcp_server_tool", "tool_search", "url_context"]
TOOL_STEPS = classes(
    tool_call=" ".join(f"{tool}_call" for tool in GOOGLES_TOOLS),
    work=" ".join(f"{tool}_result" for tool in [*GOOGLES_TOOLS, "function", "processing"]),
) | {"processing_call": "work", "UNKNOWN": "silent"}
INTERACTION_STEPS = TOOL_STEPS | classes(
    text="model_output", tool_call="function_call", work="thought", silent="user_input system_input"
)
INTERACTION_DELTAS = TOOL_STEPS | classes(
    text="text",
    reasoning="thought_summary",
    audio="audio",
    image="image video document",
    tool_call="arguments_delta",
    work="thought_signature",
    silent="text_annotation_delta image_annotation_delta",
)

# What each field holds when it holds something
FUNCTION = {"name": "f", "arguments": "{}"}
FILLED = {
    **dict.fromkeys(("text", "thinking", "partial_json", "content", "data", "name", "delta"), "a"),
    "command": "ls",
}
VALUES = {
    "audio": {"data": "AAAA"},
    "tool_calls": [{"function": FUNCTION}],
    "function_call": FUNCTION,
    "executed_tools": [{"type": "search", "arguments": "{}"}],
    "audio_transcription": {"text": "a"},
    "inline_data": {"mime_type": "image/png", "data": b"a"},
    "file_data": {"mime_type": "image/png", "file_uri": "files/a"},
    "executable_code": {"code": "1"},
    "tool_call": {"tool_type": "SEARCH"},
    "reasoningContent": {"text": "a"},
    "toolUse": {"name": "f", "input": "{}"},
    "image": {"source": {"bytes": b"a"}},
}
COHERE = {"content": {"text": "a"}, "tool_plan": "a", "tool_calls": {"function": FUNCTION}}
COHERE_V1 = {
    "text": "a",
    "tool_call_delta": FUNCTION,
    "tool_calls": [FUNCTION],
    "search_queries": [{"text": "a"}],
}


def holding(name):
    return {name: VALUES.get(name, "a")}


def output_of(read, make, reply=Reply):
    def classify(name):
        output = read(make(name), reply())
        return (as_output(output).kind or "work") if output else "silent"

    return classify


def ending_of(act, new=Reply):
    def classify(name):
        act(name, reply := new())
        return "error" if reply.error else "complete" if reply.finished else "unfinished"

    return classify


def completed(status):
    return {"type": "response.completed", "response": {"status": status}}


def interaction_event(name, **fields):
    return {"event_type": name, **fields}


WORDS = {"type": "text", "text": "a"}
LIVE_PARTS = {"inlineData": {"data": "AAAA"}, "executableCode": {"code": "1"}}
READ_AS = [
    (SOCKET_EVENTS, output_of(read_responses_event, lambda name: {**FILLED, "type": name})),
    (REALTIME_EVENTS, output_of(read_realtime_event, lambda name: {**FILLED, "type": name})),
    (
        TRANSCRIPTION_EVENTS,
        output_of(read_transcription_event, lambda name: {**FILLED, "type": name}),
    ),
    (IMAGE_EVENTS, output_of(read_image_event, lambda name: {"type": name, "b64_json": "AAAA"})),
    (
        GEMINI_LIVE_PARTS,
        output_of(
            read_live_output,
            lambda name: {
                "serverContent": {"modelTurn": {"parts": [{name: LIVE_PARTS.get(name, "a")}]}}
            },
        ),
    ),
    (
        INTERACTION_STEPS,
        output_of(
            read_interaction_event,
            lambda name: interaction_event(
                "step.start", step={"type": name, "name": "f", "content": [WORDS]}
            ),
            InteractionReply,
        ),
    ),
    (
        INTERACTION_DELTAS,
        output_of(
            read_interaction_event,
            lambda name: interaction_event(
                "step.delta", delta={**FILLED, "type": name, "content": WORDS, "arguments": "{}"}
            ),
            InteractionReply,
        ),
    ),
    (
        INTERACTION_STATUSES,
        ending_of(
            lambda name, reply: read_interaction_event(
                interaction_event("interaction.completed", interaction={"status": name}), reply
            ),
            InteractionReply,
        ),
    ),
    (FINISH_REASONS, ending_of(lambda name, reply: reply.finish(name))),
    (STATUSES, ending_of(lambda name, reply: read_responses_event(completed(name), reply))),
    (
        BLOCK_REASONS,
        ending_of(
            lambda name, reply: read_gemini_chunk(
                {"prompt_feedback": {"block_reason": name}}, reply
            ),
            GeminiReply,
        ),
    ),
    (RESPONSES_EVENTS, output_of(read_responses_event, lambda name: {**FILLED, "type": name})),
    (
        RESPONSES_ITEMS,
        output_of(
            read_responses_event,
            lambda name: {"type": "response.output_item.added", "item": {"type": name}},
        ),
    ),
    (
        MESSAGES_BLOCKS,
        output_of(
            read_messages_event,
            lambda name: {"type": "content_block_start", "content_block": {**FILLED, "type": name}},
        ),
    ),
    (
        MESSAGES_DELTAS,
        output_of(
            read_messages_event,
            lambda name: {"type": "content_block_delta", "delta": {**FILLED, "type": name}},
        ),
    ),
    (CHAT_DELTAS, output_of(read_groq_chunk, lambda name: {"choices": [{"delta": holding(name)}]})),
    (
        CHAT_PARTS,
        output_of(
            read_groq_chunk,
            lambda name: {"choices": [{"delta": {"content": [{"type": name, name: "a"}]}}]},
        ),
    ),
    (
        GEMINI_PARTS,
        output_of(
            read_gemini_chunk,
            lambda name: {"candidates": [{"content": {"parts": [holding(name)]}}]},
            GeminiReply,
        ),
    ),
    (
        CONVERSE_DELTAS,
        output_of(
            read_converse_event, lambda name: {"contentBlockDelta": {"delta": holding(name)}}
        ),
    ),
    (
        CONVERSE_STARTS,
        output_of(
            read_converse_event, lambda name: {"contentBlockStart": {"start": holding(name)}}
        ),
    ),
    (
        COHERE_V2_EVENTS,
        output_of(read_v2_event, lambda name: {"type": name, "delta": {"message": COHERE}}),
    ),
    (COHERE_V1_EVENTS, output_of(read_v1_event, lambda name: {**COHERE_V1, "event_type": name})),
    (OLLAMA_MESSAGE, output_of(read_ollama_chunk, lambda name: {"message": holding(name)})),
]


@pytest.mark.parametrize(("table", "classify"), READ_AS)
def test_the_readers_agree_with_the_tables(table, classify):
    assert {name: classify(name) for name in table} == table


class Listing(NamedTuple):
    distribution: str
    #: In this release and later ones, each path must lead somewhere, so that none goes stale.
    current: str
    root: str
    table_of_path: dict


def usage_at(*paths):
    return dict.fromkeys((f"{path}.*" for path in paths), USAGE_FIELDS)


CHAT = {
    "choices.delta.*": CHAT_DELTAS,
    "choices.finish_reason": FINISH_REASONS,
    **usage_at("usage"),
}
DETAILS = usage_at("usage.prompt_tokens_details", "usage.completion_tokens_details")
RESPONSES = {
    "type": RESPONSES_EVENTS,
    "item.type": RESPONSES_ITEMS,
    "part.type": FRAMING,
    "response.status": STATUSES,
    "response.incomplete_details.reason": FINISH_REASONS,
    **usage_at(
        "response.usage",
        "response.usage.input_tokens_details",
        "response.usage.output_tokens_details",
    ),
}
MESSAGES = {
    "type": FRAMING,
    "content_block.type": MESSAGES_BLOCKS,
    "delta.type": MESSAGES_DELTAS,
    "delta.stop_reason": FINISH_REASONS,
    **usage_at("usage", "message.usage", "usage.output_tokens_details"),
}
BETA_MESSAGES = {**MESSAGES, "usage.iterations.type": USAGE_FIELDS}
GEMINI = {
    "candidates.content.parts.*": GEMINI_PARTS,
    "candidates.finish_reason": FINISH_REASONS,
    "prompt_feedback.block_reason": BLOCK_REASONS,
    **usage_at("usage_metadata"),
}
MISTRAL = {**CHAT, "choices.delta.content.type": CHAT_PARTS}
COHERE_V2 = {
    "type": COHERE_V2_EVENTS,
    "delta.finish_reason": FINISH_REASONS,
    **usage_at("delta.usage", "delta.usage.tokens"),
}
GENERATE = {"event_type": COHERE_V1_EVENTS, "finish_reason": FINISH_REASONS}
CONVERSE = {
    "stream.*": FRAMING,
    "stream.contentBlockStart.start.*": CONVERSE_STARTS,
    "stream.contentBlockDelta.delta.*": CONVERSE_DELTAS,
    "stream.contentBlockDelta.delta.reasoningContent.*": FRAMING,
    "stream.messageStop.stopReason": FINISH_REASONS,
    **usage_at("stream.metadata.usage"),
}
REALTIME = {
    "type": REALTIME_EVENTS | REALTIME_SESSION,
    "response.status": STATUSES,
    "response.status_details.reason": REALTIME_REASONS,
}
GEMINI_LIVE = dict.fromkeys(("*", "server_content.*"), GEMINI_LIVE_FIELDS)
INTERACTIONS = {
    "event_type": INTERACTION_EVENTS,
    "step.type": INTERACTION_STEPS,
    "delta.type": INTERACTION_DELTAS,
    "interaction.status": INTERACTION_STATUSES,
}
TYPES_OF_OPENAI = {
    "openai.types.responses:ResponsesServerEvent": SOCKET_EVENTS,
    "openai.types.responses:ResponsesClientEvent": SOCKET_COMMANDS,
    "openai.types.live:ServerEvent": LIVE_EVENTS,
    "openai.types.audio:TranscriptionStreamEvent": TRANSCRIPTION_EVENTS,
    "openai.types:ImageGenStreamEvent": IMAGE_EVENTS,
    "openai.types:ImageEditStreamEvent": IMAGE_EVENTS,
}
LISTINGS = [
    *(Listing("openai", "3.76", root, {"type": table}) for root, table in TYPES_OF_OPENAI.items()),
    Listing("openai", "3.76", "openai.types.realtime:RealtimeServerEvent", REALTIME),
    Listing("openai", "3.76", "openai.types.beta.realtime:RealtimeServerEvent", REALTIME),
    Listing("google-genai", "3.12", "google.genai.types:LiveServerMessage", GEMINI_LIVE),
    Listing("google-genai", "3.12", "google.genai.interactions:InteractionSSEEvent", INTERACTIONS),
    Listing("openai", "3.76", "openai.types.chat:ChatCompletionChunk", CHAT | DETAILS),
    Listing("openai", "3.76", "openai.types:Completion", {"choices.finish_reason": FINISH_REASONS}),
    Listing("openai", "3.76", "openai.types.responses:ResponseStreamEvent", RESPONSES),
    Listing("openai", "3.76", "openai.types.beta:BetaResponseStreamEvent", RESPONSES),
    Listing("anthropic", "2.25", "anthropic.types:RawMessageStreamEvent", MESSAGES),
    Listing("anthropic", "2.25", "anthropic.types.beta:BetaRawMessageStreamEvent", BETA_MESSAGES),
    Listing("google-genai", "3.12", "google.genai.types:GenerateContentResponse", GEMINI),
    Listing("groq", "1.7", "groq.types.chat:ChatCompletionChunk", CHAT | DETAILS),
    Listing("mistralai", "3.12", "mistralai.client.models:CompletionChunk", MISTRAL),
    Listing("cohere", "7.4", "cohere.v2.types:V2ChatStreamResponse", COHERE_V2),
    Listing(
        "cohere", "7.4", "cohere.types:StreamedChatResponse", GENERATE | usage_at("response.meta")
    ),
    Listing("cohere", "7.4", "cohere.types:GenerateStreamedResponse", GENERATE),
    Listing("ollama", "0.6", "ollama:ChatResponse", {"*": FRAMING, "message.*": OLLAMA_MESSAGE}),
    Listing("ollama", "0.6", "ollama:GenerateResponse", {"*": FRAMING}),
    Listing("botocore", "1.43", "ConverseStream", CONVERSE),
    Listing("botocore", "1.43", "InvokeModelWithResponseStream", {"body.*": FRAMING}),
]


@pytest.mark.parametrize("listing", LISTINGS, ids=lambda listing: listing.root)
def test_nothing_in_the_types_is_unclassified(listing):
    try:
        importlib.metadata.version(listing.distribution)
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(does_not_apply(f"{listing.distribution} is not installed"))
    list_at = listed_by_botocore if listing.distribution == "botocore" else listed
    found = {path: list_at(listing.root, path) for path in listing.table_of_path}

    new = {path: names - set(listing.table_of_path[path]) for path, names in found.items()}
    assert {path: names for path, names in new.items() if names} == {}
    if not older_than(listing.distribution, listing.current):
        assert [path for path, names in found.items() if not names] == []
