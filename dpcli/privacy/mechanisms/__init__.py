"""The mechanisms, one to a file."""

from dpcli.privacy.mechanisms.noisy_count import NoisyCount
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.mechanisms.select_crossings import SelectCrossings
from dpcli.privacy.mechanisms.select_largest import SelectLargest
from dpcli.privacy.mechanisms.select_quantile import SelectQuantile

# A study's messages may name these, and `audit` tests each of them.
AnyMechanism = (
    RandomisedResponse | NoisySum | NoisyCount | SelectQuantile | SelectLargest | SelectCrossings
)
