import statistics

missed = []


def at_most(what, figure, limit):
    print(f"  {'met' if figure <= limit else 'MISSED':6} {what}: {figure:.4g}, target {limit:.4g}")
    if figure > limit:
        missed.append(what)


def median_with_error(samples):
    """With half the width of its 95% confidence interval, from the distance between quartiles."""
    low, middle, high = statistics.quantiles(samples, n=4)
    return f"{middle:.2f}±{1.57 * (high - low) / len(samples) ** 0.5:.2f}"
