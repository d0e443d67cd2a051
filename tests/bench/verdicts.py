import statistics

missed = []


def at_most(what, figure, limit):
    print(f"  {'met' if figure <= limit else 'MISSED':6} {what}: {figure:.4g}, target {limit:.4g}")
    if figure > limit:
        missed.append(what)


def error_of(samples):
    """Half the width of the median's 95% confidence interval, from the quartiles."""
    low, _, high = statistics.quantiles(samples, n=4)
    return 1.57 * (high - low) / len(samples) ** 0.5


def median_with_error(samples):
    return f"{statistics.median(samples):.2f}±{error_of(samples):.2f}"
