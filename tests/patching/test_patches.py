import copy
import inspect
import pickle

import pytest
import wrapt

from firsttoken.patching import patches


class Model:
    def generate(self):
        return 1


def add_one(wrapped, _, args, kwargs):
    return wrapped(*args, **kwargs) + 1


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_patched_method_can_be_copied_and_pickled(clone, request):
    request.addfinalizer(patches.wrap(Model, "generate", add_one))

    assert clone(Model().generate)() == clone(Model.generate)(Model()) == 2


def test_a_wrapper_that_another_tool_has_covered_is_switched_off(monkeypatch):
    monkeypatch.setattr(Model, "generate", Model.generate)
    undo = patches.wrap(Model, "generate", add_one)
    ours = Model.generate
    Model.generate = lambda model: ours(model) * 10
    assert Model().generate() == 20
    undo()
    assert Model().generate() == 10


class Client:
    def post(self, **_):
        return 1

    async def apost(self, **_):
        return 1


def streams(kwargs):
    return kwargs.get("stream")


async def test_a_gated_method_keeps_its_kind_and_spares_other_calls(request):
    async def add_one_later(wrapped, _, args, kwargs):
        return await wrapped(*args, **kwargs) + 1

    request.addfinalizer(patches.wrap(Client, "post", add_one, streams))
    request.addfinalizer(patches.wrap(Client, "apost", add_one_later, streams))
    client = Client()

    assert (client.post(instance=0), client.post(stream=True)) == (1, 2)
    assert (await client.apost(), await client.apost(stream=True)) == (1, 2)
    assert pickle.loads(pickle.dumps(client.post))(stream=True) == 2
    assert inspect.iscoroutinefunction(client.apost)
    assert not inspect.iscoroutinefunction(client.post)


@pytest.mark.parametrize("ours_first", [True, False])
def test_a_gated_method_leaves_from_under_another_tools_wrapper(monkeypatch, ours_first):
    def tenfold(wrapped, _, args, kwargs):
        return wrapped(*args, **kwargs) * 10

    monkeypatch.setattr(Client, "post", Client.post)
    undo = patches.wrap(Client, "post", add_one, streams) if ours_first else None
    wrapt.wrap_function_wrapper(Client, "post", tenfold)
    undo = undo or patches.wrap(Client, "post", add_one, streams)
    assert Client().post(stream=True) == 20
    undo()
    assert Client().post(stream=True) == 10
