"""The figures of `mdpl.plot`: learning curves, sweeps and Markov chain analyses."""
