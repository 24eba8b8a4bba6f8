"""The limit on the size of any one array that a fit may ask for."""

# 4 GiB of float64: above any real use, and still within a laptop's memory.
MOST_VALUES = 2**29


def check_size(
    n_values: float,
    what: str,
    remedy: str = "Reduce the features first, for example with TruncatedSVD.",
) -> None:
    """Raise if an array would be past the size limit."""
    if n_values > MOST_VALUES:
        raise ValueError(
            f"{what} would take {n_values / 2**27:.1f} GiB, past the limit of "
            f"{MOST_VALUES / 2**27:g} GiB. {remedy}"
        )
