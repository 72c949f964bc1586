"""Lists what the installed SDKs' types say that a stream can hold."""

import enum
import importlib
import typing


def named(path):
    """The object at `module:name`; None in a release that does not have it yet."""
    module, name = path.split(":")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        return None


def leaves(annotation):
    """The classes and literal values in an annotation, through unions, lists and `Annotated`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is None and hasattr(annotation, "__value__"):  # A `TypeAliasType`
        return leaves(annotation.__value__)
    if origin is typing.Annotated:
        return leaves(arguments[0])
    if origin is not None:
        return [leaf for argument in arguments for leaf in leaves(argument)]
    if isinstance(annotation, type) and issubclass(annotation, enum.Enum):
        return [member.value for member in annotation]
    return [annotation]


def models(annotation):
    found = [leaf for leaf in leaves(annotation) if isinstance(leaf, type)]
    found = [leaf for leaf in found if hasattr(leaf, "model_fields")]
    for model in found:
        if not model.__pydantic_complete__:
            model.model_rebuild()
    return found


def follow(annotations, field):
    """The types of this field, in each model that has it."""
    holders = (model for annotation in annotations for model in models(annotation))
    return [m.model_fields[field].annotation for m in holders if field in m.model_fields]


def listed(root, path):
    """The values at a dotted path of fields below `root`, or with `*` the names of the fields."""
    annotations = [named(root)]
    for field in path.split("."):
        if field == "*":
            return {name for a in annotations for m in models(a) for name in m.model_fields}
        annotations = follow(annotations, field)
    return {leaf for a in annotations for leaf in leaves(a) if isinstance(leaf, str)}


def listed_by_botocore(operation, path):
    """The same, from the service model of Bedrock's runtime."""
    import botocore.session

    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    shape = service.operation_model(operation).output_shape
    for field in path.split("."):
        if field == "*":
            return set(shape.members)
        if field not in shape.members:
            return set()
        shape = shape.members[field]
    return set(shape.enum)
