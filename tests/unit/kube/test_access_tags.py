import pytest

from autoscaler_adapter.errors import InputError
from autoscaler_adapter.kube.kubeconfig import from_text


@pytest.mark.parametrize("value", ["!!bool hunter2", "!!timestamp hunter2", "!!int ''", "!hunter2 x"])
def test_a_value_that_does_not_suit_its_tag_is_not_shown(value):
    with pytest.raises(InputError, match="kubeconfig") as refusal:
        from_text(f"token: {value}", "kubeconfig")
    assert "hunter2" not in str(refusal.value)
