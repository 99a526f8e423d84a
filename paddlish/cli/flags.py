"""Click options for the declared flags, and for those of Paddle's that are ignored or refused."""

from typing import Any

import click
from click.core import ParameterSource

from paddlish.training.flags import Flag, flags_of
from paddlish.training.options import FLAGS, JobOptions

# Flags that would change the result, with the one value that is accepted and why no other is.
REFUSED_FLAGS: dict[str, tuple[bool | str, str]] = {
    "feat_file": ("", "--feat_file is not supported; use --job=test --predict_output_dir=DIR"),
    "diy_beam_search_prob_so": ("", "--diy_beam_search_prob_so: plug-ins are not supported"),
}

# Flags for Paddle's parameter servers, devices, memory pools and glog, by type.
_IGNORED_NAMES = {
    bool: """
        allow_only_one_model_on_one_gpu alsologtostderr check_sparse_distribution_in_pserver
        colorlogtostderr distribute_test layer_stack_error_only_current_thread
        loadsave_parameters_in_pserver log_barrier_abstract log_barrier_show_log log_clipping
        log_error_clipping log_prefix logtostderr rnn_use_batch show_check_sparse_distribution_log
        show_layer_stat small_messages start_pserver stop_logging_if_full_disk
        test_all_data_in_one_period thread_local_rand_use_global_seed use_old_updater
    """,
    int: """
        check_sparse_distribution_batches enable_grad_share enable_parallel_vector
        grad_share_block_num log_barrier_lowest_nodes log_period_server logbuflevel logbufsecs
        max_log_size minloglevel num_gradient_servers parallel_thread_num pool_limit_size port
        ports_num ports_num_for_sparse pserver_num_threads sock_recv_buf_size sock_send_buf_size
        stderrthreshold v
    """,
    float: """
        async_lagged_ratio_default async_lagged_ratio_min check_sparse_distribution_ratio
        check_sparse_distribution_unbalance_degree memory_threshold_on_load_data
    """,
    str: """
        comment cuda_dir cudnn_dir log_dir nics predict_file pservers rdma_tcp vmodule warpctc_dir
    """,
}
IGNORED_FLAGS = {
    name: flag_type for flag_type, names in _IGNORED_NAMES.items() for name in names.split()
}

_METAVARS = {bool: "BOOL", int: "N", float: "X"}


def click_options(options: type) -> list[click.Parameter]:
    """One for each flag that the dataclass `options` declares."""
    return [
        click.Option(
            [f"--{flag.name}"],
            type=_click_type(flag),
            multiple=flag.is_repeated,
            default=flag.default,
            show_default=flag.default not in (None, "", -1, ()),
            metavar=flag.metavar or _METAVARS.get(flag.type),
            help=flag.help,
        )
        for flag in flags_of(options).values()
    ]


def _click_type(flag: Flag) -> Any:
    return click.Choice(flag.choices) if flag.choices else str if flag.is_repeated else flag.type


set_option = click.option(
    "--set", "overrides", multiple=True, metavar=FLAGS["set"].metavar, help=FLAGS["set"].help
)


def train_options() -> list[click.Parameter]:
    options = click_options(JobOptions)
    hidden = {name: type(accepted) for name, (accepted, _) in REFUSED_FLAGS.items()} | IGNORED_FLAGS
    options += [
        click.Option([f"--{name}"], type=flag_type, hidden=True)
        for name, flag_type in hidden.items()
    ]
    return options


def given_flags(ctx: click.Context) -> dict[str, Any]:
    """The flags that the user wrote, as opposed to those that have their defaults."""
    return {
        name: value
        for name, value in ctx.params.items()
        if ctx.get_parameter_source(name) is not ParameterSource.DEFAULT
    }
