//! DataFusion, set up for one run.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionStateBuilder, SessionStateDefaults};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::prelude::{SessionConfig, SessionContext};
use tabdelta_core::{Options, parse_zone};

use crate::dialect::Dialect;
use crate::functions;
use crate::pending::Postponer;
use crate::pool::Pool;
use crate::spill::NamelessFiles;

pub(crate) struct Session {
    pub context: SessionContext,
    pub options: Options,
    /// That of `--timezone`.
    pub zone: Option<Arc<str>>,
    /// The time of the run, in microseconds since 1970.
    pub now: i64,
    /// Whether anything that was typed in it asks for the time, or is random.
    pub is_unsteady: AtomicBool,
}

impl Session {
    pub fn new(options: &Options) -> Result<Session> {
        options
            .timezone
            .as_deref()
            .map(parse_zone)
            .transpose()
            .map_err(|cause| DataFusionError::Plan(cause.to_string()))?;
        // With one partition, sums of floats and the order of rows are the same on every run.
        let config = SessionConfig::new().with_target_partitions(1);
        // A merge holds a batch of each file that it reads.
        let mut config = config.with_batch_size((options.memory.bytes() >> 17).min(8192));
        let settings = config.options_mut();
        // Otherwise 0.1 would be a float, and so would any decimal that it meets.
        settings.sql_parser.parse_float_as_decimal = true;
        settings.execution.sort_spill_reservation_bytes = options.memory.batch();
        let files = DiskManagerBuilder::default()
            .with_temp_file_factory(Arc::new(NamelessFiles(options.temp_dir())))
            .with_max_spill_merge_fan_in((options.memory.bytes() >> 24).clamp(8, 64))
            .with_max_temp_directory_size(u64::MAX);
        let environment = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(Pool::new(options.memory)))
            .with_disk_manager_builder(files);
        let mut planners = SessionStateDefaults::default_expr_planners();
        planners.insert(0, Arc::new(Postponer));
        // That rule computes a result before its WHERE, which may be there to keep out a zero or an `n/a`.
        let mut rules = PhysicalOptimizer::new().rules;
        rules.retain(|rule| rule.name() != ProjectionPushdown::new().name());
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(environment.build_arc()?)
            .with_default_features()
            .with_physical_optimizer_rules(rules)
            .with_expr_planners(planners)
            .with_type_planner(Arc::new(Dialect));
        let context = SessionContext::new_with_state(state.build());
        functions::register(&context);
        let now =
            options.now.unwrap_or_else(SystemTime::now).duration_since(SystemTime::UNIX_EPOCH);
        Ok(Session {
            context,
            options: options.clone(),
            zone: options.timezone.as_deref().map(Arc::from),
            now: now.unwrap_or_default().as_micros() as i64,
            is_unsteady: AtomicBool::new(false),
        })
    }
}
