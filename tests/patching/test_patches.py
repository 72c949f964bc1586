import copy
import pickle

import pytest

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
