import statistics

missed = []


def at_most(what, figure, limit):
    print(f"  {'met' if figure <= limit else 'MISSED':6} {what}: {figure:.4g}, target {limit:.4g}")
    if figure > limit:
        missed.append(what)


def spread(samples):
    """The median and half the distance between the quartiles."""
    low, middle, high = statistics.quantiles(samples, n=4)
    return f"{middle:.1f}±{(high - low) / 2:.1f}"
