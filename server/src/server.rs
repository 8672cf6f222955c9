//! Assembles the server (database, pipeline, job workers and HTTP), and starts and stops it.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use futures_util::future::BoxFuture;
use tokio::net::TcpListener;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use watchbill_accounts::{SignInThrottle, sessions};
use watchbill_base::{
    app::{App, AppState},
    auth::RecentTokens,
    clock::Clock,
    config::Config,
    db::Db,
    digest_key,
    jobs::Worker,
    secrets::random_hex,
};
use watchbill_fleet::{approvals, audit, notify};
use watchbill_monitoring::{
    conversations::risk,
    learning,
    monitor::{self, Monitor},
    replay::Backtests,
    retention::Retention,
    traces,
};
use watchbill_pipeline::{Pipeline, inbox};
use watchbill_planning::{cycle::Cycles, roadmaps};
use watchbill_runs::{Runner, toolbox};
use watchbill_supervision::{
    alerts, budgets,
    interventions::{self, executors::Executors},
};

use crate::{
    gateway::Gateway,
    graphql::Schema,
    http::{self, Services, ServicesInner},
    proxy::Proxy,
};

/// How long requests in flight get to finish.
const GRACE: Duration = Duration::from_secs(10);
/// Further runs are queued. A run that is waiting for a person does not count against this limit.
const MAX_CONCURRENT_RUNS: usize = 64;

/// A running server. Jobs and evaluations do not run by themselves until [`Self::run_jobs_in_background`] is called.
pub struct Server {
    app: App,
    /// Each worker, with how many jobs it runs at once. Slow work has its own workers, so that an intervention never
    /// waits behind a backtest, nor a notification behind a model call.
    workers: Vec<(Arc<Worker>, usize)>,
    monitor: Monitor,
    retention: Retention,
    pipeline: Pipeline,
    proxy: Proxy,
    tasks: TaskTracker,
    _batcher: DropGuard,
}

fn workers(
    app: &App,
    pipeline: Pipeline,
    backtests: Backtests,
    runner: Runner,
    cycles: Cycles,
) -> Vec<(Arc<Worker>, usize)> {
    /// Adapts a job handler that takes an `App`, by giving it a clone for each job.
    fn with_app<J, F, H: Fn(App, J) -> F>(app: &App, handler: H) -> impl Fn(J) -> F + use<J, F, H> {
        let app = app.clone();
        move |job| handler(app.clone(), job)
    }
    let worker = || Worker::new(app.clone());
    let lease = |seconds| Some(Duration::from_secs(seconds));
    let (for_spans, for_scores) = (pipeline.clone(), pipeline.clone());
    let quick = worker()
        .handle(|tx, job| Box::pin(inbox::expire(tx, job)))
        .handle(|tx, job| Box::pin(approvals::attention::deadline_nears(tx, job)))
        .handle(|tx, job| Box::pin(alerts::on_agent_moved(tx, job)))
        .handle(|tx, job| Box::pin(interventions::dispatch(tx, job)))
        .handle(|tx, job| Box::pin(interventions::on_settings_changed(tx, job)))
        .handle(|tx, job| Box::pin(interventions::time_out(tx, job)))
        .handle(|tx, job| Box::pin(interventions::on_command_answered(tx, job)))
        .handle(|tx, job| Box::pin(interventions::step_team(tx, job)))
        .handle(|tx, job| Box::pin(alerts::record_deferred_repeats(tx, job)))
        .handle(|tx, job| Box::pin(alerts::resolve_if_quiet(tx, job)))
        .handle(|tx, job| Box::pin(alerts::expire_firing(tx, job)))
        .handle(|tx, job| Box::pin(alerts::escalate_unacknowledged(tx, job)))
        .handle(|tx, job| Box::pin(alerts::silences::review(tx, job)))
        .handle(|tx, job| Box::pin(budgets::end_alerts(tx, job)))
        .handle(|tx, job| Box::pin(alerts::on_agent_retired(tx, job)))
        .handle(|tx, job| Box::pin(watchbill_fleet::approvals::attention::waited_long(tx, job)))
        .handle(|tx, job| Box::pin(notify::flush(tx, job)))
        .handle(|tx, job| Box::pin(notify::ping(tx, job)))
        .handle(|tx, job| Box::pin(roadmaps::approval::withdraw_empty_approvals(tx, job)))
        .handle(|tx, job| Box::pin(watchbill_runs::nudge(tx, job)))
        .handle_outside_tx(lease(15), with_app(app, interventions::change_policy))
        .handle_outside_tx(None, with_app(app, learning::verify))
        .handle_outside_tx(
            lease(60),
            with_app(app, move |app, job| traces::place_waiting_spans(app, for_spans.clone(), job)),
        )
        .handle_outside_tx(
            lease(15),
            with_app(app, move |app, job| pipeline.clone().report_escalation(app, job)),
        );
    let sending = worker().handle_outside_tx(lease(45), with_app(app, notify::deliver));
    let commanding = worker().handle_outside_tx(lease(45), with_app(app, notify::deliver_command));
    let asking = worker().handle_outside_tx(lease(600), with_app(app, monitor::assess));
    let learning = worker().handle_outside_tx(
        lease(600),
        with_app(app, move |app, job| learning::adjust(app, backtests.clone(), job)),
    );
    let scoring = worker()
        .handle_outside_tx(None, with_app(app, risk::learn))
        .handle_outside_tx(None, with_app(app, move |app, job| risk::score(app, for_scores.clone(), job)));
    let for_stops = runner.clone();
    let running = worker().handle_outside_tx(None, move |job| runner.clone().drive(job));
    let for_tasks = cycles.clone();
    let dispatching = worker()
        .handle_outside_tx(None, move |job| for_tasks.clone().dispatch(job))
        .handle_outside_tx(None, move |job| for_stops.clone().cancel_for_stopped_supervisor(job));
    let cycling = worker().handle_outside_tx(None, move |job| cycles.clone().run_scheduled(job));
    [
        (quick, 1),
        (dispatching, 1),
        (running, MAX_CONCURRENT_RUNS),
        (cycling, 4),
        (sending, 32),
        (commanding, 16),
        (asking, 2),
        (learning, 1),
        (scoring, 1),
    ]
    .map(|(worker, at_once)| (Arc::new(worker), at_once))
    .into()
}

// The futures are boxed so that a program that embeds the server does not compile all that they await again.
impl Server {
    pub fn start(config: Config, clock: Clock) -> BoxFuture<'static, anyhow::Result<Self>> {
        Box::pin(async move {
            config.check()?;
            toolbox::catalog::check_preconfigured(&config)?;
            let listener = TcpListener::bind(config.listen)
                .await
                .with_context(|| format!("cannot listen on {}", config.listen))?;
            let config = Config { listen: listener.local_addr()?, ..config };
            let db = Db::open(&config.database_url()?, Some(config.limits.read_timeout)).await?;
            let config = Arc::new(config);
            let digest_key = Arc::new(digest_key::load(&db, &clock, &config, random_hex::<32>()?).await?);
            let app = App(Arc::new(AppState {
                db,
                clock,
                config,
                digest_key,
                tail: Default::default(),
                fanout: Default::default(),
                outbound: Default::default(),
                meters: Arc::default(),
                token_uses: Default::default(),
                stopping: CancellationToken::new(),
            }));

            audit::record_if_restored(&app).await?;

            let (pipeline, batcher) =
                Pipeline::new(app.clone(), |caller, tx, supervisor_id, review, args| {
                    Box::pin(roadmaps::approval::queue(caller, tx, supervisor_id, review, args))
                });
            let _batcher = batcher.start();
            // A failure is logged where it arises. A server on a full disk must still start, to be read.
            drop(pipeline.flush(&app).await);
            let executors = Executors::default();
            let throttle = Arc::new(SignInThrottle::new(&app.clock));
            let backtests = Backtests::new(&app, pipeline.clone());
            let runner = Runner::new(app.clone(), pipeline.clone());
            let cycles = Cycles::new(app.clone(), runner.clone());
            let workers = workers(&app, pipeline.clone(), backtests.clone(), runner.clone(), cycles.clone());
            let monitor = Monitor::new(app.clone(), pipeline.clone());
            let retention = Retention::new(app.clone(), pipeline.clone());
            let tasks = TaskTracker::new();
            let proxy = Proxy::new(app.clone(), pipeline.clone(), tasks.clone());
            let is_only_node =
                sea_orm::ConnectionTrait::get_database_backend(&app.db) == sea_orm::DbBackend::Sqlite;
            drop(proxy.settle_abandoned(is_only_node).await);
            let schema = Schema::new(&app, |schema| {
                schema
                    .data(proxy.clone())
                    .data(pipeline.clone())
                    .data(backtests.clone())
                    .data(monitor.clone())
                    .data(runner.toolbox.clone())
                    .data(runner.clone())
                    .data(cycles.clone())
                    .data(throttle.clone())
                    .data(executors.clone())
            });
            let router = http::router(Services(Arc::new(ServicesInner {
                recent_tokens: RecentTokens::new(&app),
                app: app.clone(),
                gateway: Gateway::new(pipeline.clone(), runner.toolbox.clone(), tasks.clone()),
                pipeline: pipeline.clone(),
                proxy: proxy.clone(),
                proxy_bodies: Arc::new(http::BodyBudget::for_proxy(&app.config.limits)),
                executors: executors.clone(),
                backtests,
                monitor: monitor.clone(),
                runner,
                cycles,
                schema,
                throttle,
                sockets: tasks.clone(),
                socket_turns: Default::default(),
            })));
            let stopping = || app.stopping.clone();
            tasks.spawn(watchbill_base::serve::serve(
                listener,
                router,
                app.config.limits.header_timeout,
                stopping(),
            ));

            tasks.spawn(stopping().run_until_cancelled_owned(app.db.clone().run_maintenance()));
            tasks.spawn(stopping().run_until_cancelled_owned(audit::maintain_tail(app.clone())));
            tasks.spawn(
                stopping().run_until_cancelled_owned(executors.run(app.clone(), pipeline.rules().clone())),
            );
            tasks
                .spawn(stopping().run_until_cancelled_owned(pipeline.clone().run_in_background(app.clone())));
            tasks.spawn(stopping().run_until_cancelled_owned(proxy.clone().run_in_background()));
            Ok(Self { workers, app, monitor, retention, pipeline, proxy, tasks, _batcher })
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.app.config.listen
    }

    /// Where a browser reaches the server, with no slash at the end.
    pub fn url(&self) -> String {
        self.app.config.site_url()
    }

    /// Creates a one-time link for setting up the first admin. `None` if an admin token or a local user already
    /// exists.
    pub fn setup_link(&self) -> BoxFuture<'_, anyhow::Result<Option<String>>> {
        Box::pin(async move {
            Ok(sessions::create_setup_link(&self.app).await?.map(|path| format!("{}{path}", self.url())))
        })
    }

    pub fn run_jobs_in_background(&self) {
        for (worker, at_once) in &self.workers {
            self.tasks.spawn(worker.clone().run_until_stopped(*at_once));
        }
        self.tasks.spawn(self.monitor.clone().run_until_stopped());
        self.tasks.spawn(self.app.stopping.clone().run_until_cancelled_owned(self.retention.clone().run()));
    }

    /// Prunes and rolls up all that is due.
    pub fn run_retention(&self) -> BoxFuture<'_, anyhow::Result<()>> {
        Box::pin(async move { Ok(self.retention.catch_up().await?) })
    }

    /// Runs jobs until none is due, including those that become due as a result.
    pub fn run_due_jobs(&self) -> BoxFuture<'_, anyhow::Result<()>> {
        Box::pin(async move {
            'again: loop {
                for (worker, _) in &self.workers {
                    if worker.run_next().await? {
                        continue 'again;
                    }
                }
                return Ok(());
            }
        })
    }

    /// Runs every supervisor's evaluation that is due.
    pub fn run_due_evaluations(&self) -> BoxFuture<'_, anyhow::Result<()>> {
        Box::pin(async move {
            futures_util::future::try_join_all(self.monitor.start_due().await?).await?;
            Ok(())
        })
    }

    /// Ends long polls and sockets, lets requests in flight finish, and closes the database.
    pub fn stop(self) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.app.stopping.cancel();
            self.tasks.close();
            let finish = async {
                self.tasks.wait().await;
                self.pipeline.store_repeats().await;
                drop(self.proxy.store_traffic().await);
                self.app.db.close().await;
            };
            if tokio::time::timeout(GRACE, finish).await.is_err() {
                tracing::warn!(
                    "some requests were still running after {GRACE:?}; what they had not committed is rolled back"
                );
            }
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.app.stopping.cancel();
    }
}
