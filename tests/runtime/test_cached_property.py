import inspect

from boostcore.runtime.cached_property import unlocked_cached_property


class Example:
    @unlocked_cached_property
    def value(self):
        return object()


def test_value_is_cached_per_instance():
    instance = Example()
    assert instance.value is instance.value
    assert instance.value is not Example().value


def test_class_access_returns_descriptor():
    assert dict(inspect.getmembers(Example))["value"] is vars(Example)["value"]
