"""What skgp believes of a formula before it sees the data. Prices are in nats."""

from typing import NamedTuple


class Prior(NamedTuple):
    """A formula is written in the shorter of two codes. Operators have their prices in their table.

    The code for laws follows Hansen and Yu (*Model Selection and the Principle of Minimum
    Description Length*): a fitted number costs more the more digits the data gives it. The code
    for approximations has cheap nodes, but an entry fee, and it needs many rows.
    """

    # A law's leaves and terms. A feature also pays ln(features) for being chosen.
    constant: float = 1.0
    feature: float = 0.7
    primitive: float = 2.5
    term: float = 1.5
    # The constant is one claim, while the evidence for a weak relation is spread over many forms.
    # At this price, pure noise gives a formula in one fit of fifty.
    no_relation: float = 1.5
    # A small multiple of a half is written and not fitted, but is rarer than 1.
    simple_number: float = 1.5
    # A feature has a unit, so it takes a coincidence to enter a function, or to be added to a
    # simple number or to another feature, without a fitted scale.
    coincidence: float = 2.0
    # A function of a function is rarer in laws than the two apart.
    nesting: float = 1.5
    # A root, a logarithm or an arcsine that needs its guard is a kink in disguise, and a
    # comparison reads well only as a factor.
    misuse: float = 6.0
    # Exponents lie within this factor of 1. Beyond it their density falls as a power, since such
    # a formula is nearly a logarithm or an exponential.
    usual_exponent: float = 5.0
    exponent_tail: float = 2.0
    # An exponential whose argument is this far from 0 on every row needs an absurd weight.
    remote_argument: float = 60.0
    # That a law has a pole within the ranges of the features.
    pole: float = 6.0
    # The whole form of a quadratic in all the features, as the one alternative to a weak fit.
    response_surface: float = 3.0
    # A constant that needs a dimension is a further fact about the world. So is the first, twice
    # over: a law in the given quantities alone is what the user expects.
    dimension: float = 4.0
    # That a weak trend should pass through the origin is no law, but chance.
    weak_origin: float = 5.0
    # The data gives a number at least so much squared precision, however vague it stays.
    least_precision: float = 5.0
    # From this share of the variance left, a fit is weak.
    weak_fit: float = 0.5
    # A law is likely only where less than this share of the variance is left.
    near_a_law: float = 0.01
    # And from this share, a fit is as loose as any.
    loose_fit: float = 0.05

    # An approximation's node costs this times ln(rows). The search picks constants, cuts and
    # waves from a continuum, so their luck is dearer.
    node: float = 0.125
    picked: float = 1.0
    # A function that has earned more nodes than can be read at a glance likely needs yet more. So
    # each further node gets this share of its price back.
    readable_size: int = 64
    rebate: float = 0.5
    # The fee rises with each tenfold fall of the error, since a close fit is the more likely a law.
    entry_fee: float = 8.0
    fee_per_decade: float = 12.0
    max_decades: float = 4.0
    # Cheap nodes fit only noise up to the first number of rows, and are safe from the second.
    few_rows: float = 60.0
    many_rows: float = 160.0
    # Up to so many rows, any term rests on a few. From twice as many, that earns it nothing.
    sparse_rows: float = 15.0
    # Each row past ``few_rows`` counts as often as the signal-to-noise ratio, up to this.
    strong_signal: float = 6.0
    # Terms may cancel each other by this factor in mean square before an approximation pays.
    free_cancelling: float = 1e3
    # How far wild predictions just outside the data inflate the error, which they at most double.
    wildness: float = 0.05

    # What a reader pays does not shrink with the rows, so these prices are shares of the error.
    # They are for a guard as a shape, an arcsine, a wave that only bends, or an extreme exponent;
    unreadable: float = 0.25
    # and for each feature of a term past two, each function of a function, and each tenfold
    # cancelling.
    involved: float = 0.005
    # And for each node past ``readable_size``, unless the user has asked for more.
    lengthy: float = 0.001
    # A denominator that a number keeps only this far from 0, by its range, is a test in disguise.
    least_margin: float = 1e-4
    largest_exponent: float = 10.0
    # An exponential whose argument tops out beyond this needs a weight beyond 1e±10.
    largest_argument: float = 23.0

    # A ridge term in many features is long to read, so it pays for each row.
    reading: float = 0.01
    # The claim that replicates share an error of their own, beside that of each row.
    shared_error: float = 12.0
    # The claim that the errors are autocorrelated.
    autocorrelation: float = 6.0


PRIOR = Prior()
