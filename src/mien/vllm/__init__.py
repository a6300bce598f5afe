"""A plugin for stock vLLM. vLLM only logs a plugin that fails to import, so this module imports nothing."""

KEY = "mien"
"""Of the operator's settings in `additional_config`, and of a client's choices in `extra_args`."""

_SERIES = "0.32"


def register() -> None:
    """vLLM calls this in each of its processes. Without the operator's settings, nothing changes."""
    import vllm
    from vllm.engine.arg_utils import EngineArgs

    from mien.errors import MienError
    from mien.vllm.patching import after

    if vllm.__version__.startswith(f"{_SERIES}."):
        from mien.vllm.installing import install

        install()
        return

    @after(EngineArgs, "create_engine_config")
    def refuse(_config: object, arguments: EngineArgs, *_: object, **__: object) -> None:
        if KEY in (getattr(arguments, "additional_config", None) or ()):
            raise MienError(f"Mien's plugin works with vLLM {_SERIES}, not {vllm.__version__}.")
