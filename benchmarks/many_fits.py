"""Memory and compilations over 200 fits whose active sets differ."""

import jax

import irlbench
from benchmarks.scaling import demonstration, peak_gigabytes


def main() -> None:
    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: events.append(event)
    )
    for trial in range(200):
        irlbench.estimate(demonstration(3, 400, trial))
        if trial + 1 in (1, 10, 50, 100, 150, 200):
            compilations = sum(event.endswith("backend_compile_duration") for event in events)
            print(
                f"  {trial + 1} fits: {compilations} compilations, peak {peak_gigabytes():.3f} GB"
            )


if __name__ == "__main__":
    main()
