import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st

from coterie.spec import ActionCodec, ObservationCodec
from coterie.spec.spaces import SpaceMismatch, get_at_path, leaves, space_from_json, space_to_json

SHAPES = st.sampled_from([(), (1,), (3,), (2, 2)])
SEEDS = st.integers(0, 2**16)
FLOAT_BOUNDS = [(-1, 1), (-3, 0.1), (2, 10), (5, 5), (0, np.inf), (-np.inf, 7), (-np.inf, np.inf)]


@st.composite
def float_boxes(draw):
    shape, dtype = draw(SHAPES), draw(st.sampled_from([np.float32, np.float64]))
    size = int(np.prod(shape))
    bounds = draw(st.lists(st.sampled_from(FLOAT_BOUNDS), min_size=size, max_size=size))
    low, high = (np.array(side, dtype).reshape(shape) for side in zip(*bounds, strict=True))
    return Box(low, high, dtype=dtype)


PLAIN = st.one_of(
    float_boxes(),
    st.builds(Box, st.integers(0, 2), st.integers(2, 9), SHAPES, st.sampled_from(["u1", "i8"])),
    st.builds(Discrete, st.integers(1, 5), start=st.integers(-2, 2)),
    st.lists(st.integers(1, 4), min_size=1, max_size=4).map(
        lambda counts: MultiDiscrete(counts, start=np.arange(len(counts)) - 1)
    ),
    st.sampled_from([MultiDiscrete([[2, 3], [3, 3]]), MultiBinary(3), MultiBinary([2, 2])]),
)
SPACES = st.recursive(
    PLAIN,
    lambda inner: st.one_of(
        st.lists(inner, min_size=1, max_size=3).map(Tuple),
        st.dictionaries(st.sampled_from("zab"), inner, min_size=1).map(lambda d: Dict(**d)),
    ),
    max_leaves=4,
)


def sample(space, seed):
    space.seed(seed)
    return space.sample()


def assert_close(space, actual, expected):
    for path, _ in leaves(space):
        np.testing.assert_allclose(
            get_at_path(actual, path), get_at_path(expected, path), rtol=1e-5, atol=1e-5
        )


@given(SPACES, SEEDS, st.sampled_from([0.5, 1e6]))
def test_any_flat_action_decodes_into_the_space(space, seed, scale):
    codec = ActionCodec(space)
    flats = scale * np.random.default_rng(seed).normal(size=(4, codec.width)).astype(np.float32)
    for flat, action in zip(flats, codec.decode_each(flats), strict=True):
        assert space.contains(action)
        assert space.contains(codec.decode(flat))
        assert_close(space, action, codec.decode(flat))


@given(SPACES, SEEDS)
def test_actions_survive_a_round_trip(space, seed):
    codec = ActionCodec(space)
    action = codec.decode(codec.sample(np.random.default_rng(seed), np.ones(codec.width, bool)))
    assert_close(space, codec.decode(codec.encode(action)), action)


@given(SPACES, SEEDS)
def test_observations_flatten_as_in_gymnasium_and_come_back(space, seed):
    codec, observation = ObservationCodec(space, 100), sample(space, seed)
    vector = codec.vector(observation)
    assert vector.dtype == np.float32
    np.testing.assert_allclose(vector, spaces.flatten(space, observation), rtol=1e-6)
    assert_close(space, codec.decode(vector, ()), observation)


@given(SPACES)
def test_spaces_survive_json_with_their_order_and_dtypes(space):
    copy = space_from_json(json.loads(json.dumps(space_to_json(space))))
    assert copy == space
    assert [(p, s.dtype) for p, s in leaves(copy)] == [(p, s.dtype) for p, s in leaves(space)]


@settings(max_examples=8)
@given(SPACES, SEEDS)
@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")  # JAX has 32 bits by default
def test_traced_codecs_agree_with_numpy(space, seed):
    observed = Dict(picture=Box(0, 255, (3, 20, 33), np.uint8), rest=space)
    observations, actions, observation = (
        ObservationCodec(observed, 100),
        ActionCodec(space),
        sample(observed, seed),
    )
    flat = np.random.default_rng(seed).uniform(-1.2, 1.2, actions.width).astype(np.float32)
    traced = jax.jit(
        lambda o, f: (
            observations.vector(o, jnp),
            observations.images(o, jnp),
            actions.decode(f, jnp),
        )
    )
    vector, images, action = traced(observation, flat)
    np.testing.assert_array_equal(vector, observations.vector(observation))
    np.testing.assert_array_equal(images, observations.images(observation))
    assert_close(space, action, actions.decode(flat))


def test_the_unit_range_spans_a_box_and_whole_numbers_share_it_equally():
    codec = ActionCodec(Box(np.float32([-3, 2]), np.float32([1, 10])))
    assert codec.decode(np.float32([-1, 0.5])).tolist() == [-3, 8]
    integers = ActionCodec(Box(0, 2, (), np.int64))
    values = integers.decode_each(np.linspace(-0.999, 0.999, 300, dtype=np.float32)[:, None])
    assert np.bincount(values).tolist() == [100, 100, 100]


@pytest.mark.parametrize(
    ("space", "mask", "expected"),
    [
        (Discrete(3), [0, 1, 0], "010"),
        (Discrete(3), np.zeros(3), "111"),
        (MultiDiscrete([2, 3]), (np.array([0, 1]), np.array([1, 0, 1])), "01101"),
        (MultiDiscrete([2, 2]), np.array([0, 0, 1, 0]), "1110"),
        (MultiBinary(3), np.array([0, 1, 2]), "100111"),
        (Dict(move=Box(-1, 1, (2,)), say=Discrete(2)), {"say": [0, 1]}, "1101"),
        (Dict(move=Box(-1, 1, (2,)), say=Discrete(2)), np.array([0, 1]), "1101"),
        (Tuple([Discrete(2), Discrete(2)]), (None, np.array([1, 0])), "1110"),
    ],
)
def test_masks_land_on_their_columns(space, mask, expected):
    assert "".join(map(str, ActionCodec(space).legal_mask(mask).astype(int))) == expected


def test_a_mask_of_the_wrong_size_is_refused():
    with pytest.raises(
        SpaceMismatch, match=r"action_mask has 1 entries, but Discrete\(3\) needs 3"
    ):
        ActionCodec(Discrete(3)).legal_mask([1])


def test_images_stay_uint8_with_channels_last_and_shrink_by_block_means():
    image = np.random.default_rng(0).integers(0, 256, (36, 48, 3), np.uint8)
    means = image.reshape(18, 2, 24, 2, 3).mean((1, 3)).astype(np.uint8)
    for given_as in (image, image.transpose(2, 0, 1)):
        space = Box(0, 255, given_as.shape, np.uint8)
        for max_pixels, expected in ((36 * 48, image), (500, means)):
            (found,) = ObservationCodec(space, max_pixels).images(given_as)
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"cell": 2, "grid": np.zeros((3, 2))}, r"observation\['grid'\] has shape \(3, 2\)"),
        ({"cell": 1, "grid": np.zeros((2, 3))}, r"observation\['cell'\] is 1, which is not in"),
        ({"cell": 2}, r"observation\['grid'\] is missing"),
    ],
)
def test_an_unreadable_observation_names_its_field(observation, message):
    codec = ObservationCodec(Dict(cell=Discrete(19, start=2), grid=Box(0, 1, (2, 3))), 100)
    with pytest.raises(SpaceMismatch, match=message):
        codec.vector(observation)


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_a_vector_that_is_not_finite_names_its_first_bad_field(bad):
    codec = ObservationCodec(Dict(a=Discrete(3), b=Box(0, 1, (2,)), c=Box(0, 1, (1,))), 100)
    codec.require_finite(np.ones(6))
    with pytest.raises(SpaceMismatch, match=rf"observation\['b'\] holds {bad}"):
        codec.require_finite(np.array([1, 0, 0, bad, 0, np.inf]))
