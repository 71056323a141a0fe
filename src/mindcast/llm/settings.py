"""The choice of a language model, and of where it may run."""

from dataclasses import dataclass

from mindcast.utils.errors import InputError


@dataclass(frozen=True)
class LLMSettings:
    """A language model's name, and where it runs.

    Parameters
    ----------
    name : str
        A Hugging Face hub name or a directory, for a model that runs in this process. With `url`,
        it is the model's name on that server.
    url : str or None, default=None
        The address of an OpenAI-compatible server, such as ``"http://localhost:11434/v1"``. Any
        API key is read from the environment variable ``MINDCAST_LLM_KEY``.
    allow_remote : bool, default=False
        Whether prompts, which hold participants' data, may be sent to another machine.
    parallel : int, default=8
        The maximum number of replies that are generated at once.

    Raises
    ------
    InputError
        If `name` is empty or is a URL, if `parallel` is under 1, or if `url` has a user, a
        password, a query or a fragment.

    Examples
    --------
    >>> import mindcast
    >>> settings = mindcast.LLMSettings("llama3.2", url="http://localhost:11434/v1", parallel=2)
    >>> settings.allow_remote
    False
    """

    name: str
    url: str | None = None
    allow_remote: bool = False
    parallel: int = 8

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise InputError("The LLM has no name. Give a hub name or a directory.")
        if "://" in self.name:
            raise InputError("The LLM's name is an address. Give that as its `url` instead.")
        if self.parallel < 1:
            raise InputError(f"The LLM option `parallel` must be 1 or more, not {self.parallel}.")
        # The URL is shown and saved, so it must not have the parts that can hold a secret.
        if self.url is not None and any(delimiter in self.url for delimiter in "@?#"):
            raise InputError(
                "The LLM's `url` cannot hold a user, a password or a query. "
                "Give the address alone, and put any key in MINDCAST_LLM_KEY."
            )
