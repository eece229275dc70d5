"""A whole fit: choose the layout, build the shards, and boost."""

from collections.abc import Callable

from sparkboost.core.backend import Backend, Dataset
from sparkboost.core.boosting import Boosting
from sparkboost.core.config import Config
from sparkboost.core.ensemble import Ensemble
from sparkboost.core.errors import InputError
from sparkboost.core.finders import SplitFinder
from sparkboost.core.finders.approx import ApproxFinder
from sparkboost.core.finders.by_column import ColumnFinder
from sparkboost.core.finders.hist import HistFinder
from sparkboost.core.links import LINKS
from sparkboost.core.progress import FitState, Stopwatch
from sparkboost.core.schema import FeatureSchema
from sparkboost.core.shards.binned import BinnedRecipe
from sparkboost.core.shards.by_column import ColumnRecipe
from sparkboost.core.shards.shard import Recipe
from sparkboost.core.shards.sketched import SketchedRecipe
from sparkboost.core.survey import Survey
from sparkboost.core.value_sample import Sampler, cuts_of

# A column shard holds about 70 bytes for every row of the data, times the classes.
MAX_COLUMN_SHARD_MARGINS = 20_000_000
WIDE_FEATURES = 8192  # with more features in use, shards hold columns
_SPARSE_DENSITY = 0.2  # below this share of stored entries, binned rows stay sparse


def starting_model(
    config: Config, schema: FeatureSchema, survey: Survey, has_offsets: bool = False
) -> Ensemble:
    """The model of no trees."""
    objective = config.objective
    if has_offsets:
        margins = (0.0,) * config.num_outputs
    elif config.base_score is None:
        margins = objective.base_margins(survey.labels, config.num_outputs)
    else:
        margins = (LINKS[objective.link].to_margin(config.base_score),) * config.num_outputs
    return Ensemble(
        schema,
        objective.name,
        objective.link,
        margins,
        parallel_trees=config.num_parallel_trees,
        objective_parameters=objective.parameters(),
        needs_offsets=has_offsets,
    )


def shards_hold_columns(config: Config, schema: FeatureSchema, survey: Survey) -> bool:
    fits = survey.training_rows * config.num_outputs <= MAX_COLUMN_SHARD_MARGINS
    if config.tree_method != "exact":
        return fits and len(survey.features) > WIDE_FEATURES and not schema.category_counts
    if not fits:
        raise InputError(
            f"treeMethod='exact' takes at most {MAX_COLUMN_SHARD_MARGINS // config.num_outputs:,} "
            f"training rows here, and there are {survey.training_rows:,}. Use treeMethod='hist'."
        )
    return True


def train(
    dataset: Dataset,
    survey: Survey,
    config: Config,
    state: FitState,
    stopwatch: Stopwatch,
    after_round: Callable[[FitState], None] = lambda state: None,
    rounds: int | None = None,
) -> None:
    """Add rounds to `state` until the fit ends, or until it has `rounds` of them."""
    schema = state.start.schema
    with stopwatch.phase("sketch"):
        recipe = _recipe(dataset, survey, config, schema)
    with stopwatch.phase("bin"):
        backend = dataset.open(recipe, state.ensemble())
    with stopwatch.phase("grow"):
        finder = _finder(backend, recipe, survey, schema)
        boosting = Boosting(backend, finder, recipe, survey.held_out_rows > 0)
        boosting.run(state, min(rounds or config.max_iter, config.max_iter), after_round)


def _recipe(dataset: Dataset, survey: Survey, config: Config, schema: FeatureSchema) -> Recipe:
    shape = (config, schema.width, schema.absent, survey.training_rows, survey.features)
    if shards_hold_columns(config, schema, survey):
        return ColumnRecipe(*shape, survey.has_missing(schema.absent))
    if config.tree_method == "approx":
        return SketchedRecipe(*shape)
    sampler = Sampler(survey, schema, config.max_bins)
    cuts = cuts_of(dataset.fold(sampler.sample, sampler.merge), survey, schema, config.max_bins)
    cells = survey.training_rows * len(survey.features)
    return BinnedRecipe(*shape, cuts, sparse=survey.entries.sum() < _SPARSE_DENSITY * cells)


def _finder(backend: Backend, recipe: Recipe, survey: Survey, schema: FeatureSchema) -> SplitFinder:
    if isinstance(recipe, ColumnRecipe):
        return ColumnFinder(backend, recipe)
    if isinstance(recipe, BinnedRecipe):
        return HistFinder(backend, recipe.cuts, recipe.config.pass_bytes)
    return ApproxFinder(backend, recipe.config, survey, schema)
