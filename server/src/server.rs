//! Puts the parts together, and starts and stops them.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use crate::{
    accounts::{SignInThrottle, random_hex, sessions},
    alerts,
    app::{App, Shared},
    approvals, audit,
    auth::RecentTokens,
    budgets,
    clock::Clock,
    config::Config,
    cycle::Cycles,
    db::Db,
    digest_key,
    gateway::Gateway,
    graphql::Schema,
    http::{self, Parts, Services},
    inbox, interventions,
    jobs::Worker,
    learning,
    monitor::{self, Monitor},
    notify,
    pipeline::Pipeline,
    replay::Backtests,
    retention::Retention,
    roadmaps,
    runs::{self, Runner},
    toolbox, traces,
};

/// How long requests in flight get to finish.
const GRACE: Duration = Duration::from_secs(10);
/// More wait their turn. One that waits for a person takes no place.
const RUNS_AT_ONCE: usize = 64;

/// A running server. Its jobs and evaluations run only when asked: see [`Self::run_jobs_in_background`].
pub struct Server {
    app: App,
    /// Each with how many jobs it runs at once. Slow work has workers of its own, so that no
    /// intervention waits behind a backtest, and no page behind a model.
    workers: Vec<(Arc<Worker>, usize)>,
    monitor: Monitor,
    retention: Retention,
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
    /// A handler that is given its own handle on the server.
    fn with<J, F, H: Fn(App, J) -> F>(app: &App, handler: H) -> impl Fn(J) -> F + use<J, F, H> {
        let app = app.clone();
        move |job| handler(app.clone(), job)
    }
    let (worker, lease) = (|| Worker::new(app.clone()), |seconds| Some(Duration::from_secs(seconds)));
    let for_spans = pipeline.clone();
    let quick = worker()
        .handle(|tx, job| Box::pin(inbox::expire(tx, job)))
        .handle(|tx, job| Box::pin(approvals::attention::deadline_nears(tx, job)))
        .handle(|tx, job| Box::pin(alerts::follow_agent(tx, job)))
        .handle(|tx, job| Box::pin(interventions::dispatch(tx, job)))
        .handle(|tx, job| Box::pin(interventions::follow_settings(tx, job)))
        .handle(|tx, job| Box::pin(interventions::time_out(tx, job)))
        .handle(|tx, job| Box::pin(interventions::take_answer(tx, job)))
        .handle(|tx, job| Box::pin(interventions::step_team(tx, job)))
        .handle(|tx, job| Box::pin(alerts::announce(tx, job)))
        .handle(|tx, job| Box::pin(alerts::settle(tx, job)))
        .handle(|tx, job| Box::pin(alerts::lapse(tx, job)))
        .handle(|tx, job| Box::pin(alerts::unacknowledged(tx, job)))
        .handle(|tx, job| Box::pin(alerts::silences::review(tx, job)))
        .handle(|tx, job| Box::pin(budgets::end_alerts(tx, job)))
        .handle(|tx, job| Box::pin(notify::flush(tx, job)))
        .handle(|tx, job| Box::pin(notify::ping(tx, job)))
        .handle(|tx, job| Box::pin(learning::verify(tx, job)))
        .handle(|tx, job| Box::pin(roadmaps::approval::withdraw_empty(tx, job)))
        .handle(|tx, job| Box::pin(runs::nudge(tx, job)))
        .handle_slowly(lease(15), with(app, interventions::change_policy))
        .handle_slowly(lease(60), with(app, move |app, job| traces::give_up(app, for_spans.clone(), job)))
        .handle_slowly(lease(15), with(app, move |app, job| pipeline.clone().show_escalation(app, job)));
    let sending = worker().handle_slowly(lease(45), with(app, notify::deliver));
    let commanding = worker().handle_slowly(lease(45), with(app, notify::deliver_command));
    let asking = worker().handle_slowly(lease(600), with(app, monitor::assess));
    let learning = worker()
        .handle_slowly(lease(600), with(app, move |app, job| learning::adjust(app, backtests.clone(), job)));
    let for_stops = runner.clone();
    let running = worker().handle_slowly(None, move |job| runner.clone().drive(job));
    let for_tasks = cycles.clone();
    let dispatching = worker()
        .handle_slowly(None, move |job| for_tasks.clone().dispatch(job))
        .handle_slowly(None, move |job| for_stops.clone().end_for_stopped(job));
    let cycling = worker().handle_slowly(None, move |job| cycles.clone().run_scheduled(job));
    [
        (quick, 1),
        (dispatching, 1),
        (running, RUNS_AT_ONCE),
        (cycling, 4),
        (sending, 32),
        (commanding, 16),
        (asking, 2),
        (learning, 1),
    ]
    .map(|(worker, at_once)| (Arc::new(worker), at_once))
    .into()
}

impl Server {
    pub async fn start(config: Config, clock: Clock) -> anyhow::Result<Self> {
        config.check()?;
        toolbox::catalog::check_fixed(&config)?;
        let listener = TcpListener::bind(config.listen)
            .await
            .with_context(|| format!("cannot listen on {}", config.listen))?;
        let config = Config { listen: listener.local_addr()?, ..config };
        let db = Db::open(&config.database_url()?).await?;
        let config = Arc::new(config);
        let digest_key = Arc::new(digest_key::load(&db, &clock, &config, random_hex::<32>()?).await?);
        let app = App(Arc::new(Shared {
            db,
            clock,
            config,
            digest_key,
            tail: Default::default(),
            rota: Default::default(),
            outbound: Default::default(),
            meters: Arc::default(),
            stopping: CancellationToken::new(),
        }));

        audit::note_if_restored(&app).await?;

        let (pipeline, batcher) = Pipeline::new(app.clone());
        let throttle = Arc::new(SignInThrottle::new(&app.clock));
        let backtests = Backtests::new(&app);
        let runner = Runner::new(app.clone(), pipeline.clone());
        let cycles = Cycles::new(app.clone(), runner.clone());
        let workers = workers(&app, pipeline.clone(), backtests.clone(), runner.clone(), cycles.clone());
        let monitor = Monitor::new(app.clone(), pipeline.clone());
        let retention = Retention::new(app.clone(), pipeline.rules().clone());
        let schema = Schema::new(
            &app,
            pipeline.clone(),
            backtests.clone(),
            monitor.clone(),
            runner.clone(),
            cycles.clone(),
            throttle.clone(),
        );
        let tasks = TaskTracker::new();
        let router = http::router(Services(Arc::new(Parts {
            recent_tokens: RecentTokens::new(&app),
            app: app.clone(),
            gateway: Gateway::new(pipeline.clone(), runner.toolbox.clone(), tasks.clone()),
            pipeline,
            backtests,
            monitor: monitor.clone(),
            runner,
            cycles,
            schema,
            throttle,
            sockets: tasks.clone(),
        })));
        // Without this, small replies and socket messages wait on Nagle's algorithm.
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let serving = axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>());
        tasks.spawn(serving.with_graceful_shutdown(app.stopping.clone().cancelled_owned()).into_future());

        tasks.spawn(app.stopping.clone().run_until_cancelled_owned(app.db.clone().keep_up()));
        tasks.spawn(app.stopping.clone().run_until_cancelled_owned(audit::keep_tail(app.clone())));
        let _batcher = batcher.start();
        Ok(Self { workers, app, monitor, retention, tasks, _batcher })
    }

    pub fn address(&self) -> SocketAddr {
        self.app.config.listen
    }

    /// Where a browser reaches the server, with no slash at the end.
    pub fn url(&self) -> String {
        self.app.config.site()
    }

    /// A new link that creates the first admin, unless there is already a way in.
    pub async fn setup_link(&self) -> anyhow::Result<Option<String>> {
        Ok(sessions::create_setup_link(&self.app).await?.map(|path| format!("{}{path}", self.url())))
    }

    pub fn run_jobs_in_background(&self) {
        for (worker, at_once) in &self.workers {
            self.tasks.spawn(worker.clone().run_until_stopped(*at_once));
        }
        self.tasks.spawn(self.monitor.clone().run_until_stopped());
        self.tasks.spawn(self.app.stopping.clone().run_until_cancelled_owned(self.retention.clone().run()));
    }

    /// Prunes and rolls up all the events that are due.
    pub async fn run_retention(&self) -> anyhow::Result<()> {
        Ok(self.retention.catch_up().await?)
    }

    /// Runs every job that is due, and those that they make due.
    pub async fn run_due_jobs(&self) -> anyhow::Result<()> {
        'again: loop {
            for (worker, _) in &self.workers {
                if worker.run_next().await? {
                    continue 'again;
                }
            }
            return Ok(());
        }
    }

    /// Runs every supervisor's evaluation that is due.
    pub async fn run_due_evaluations(&self) -> anyhow::Result<()> {
        futures_util::future::try_join_all(self.monitor.start_due().await?).await?;
        Ok(())
    }

    /// Ends long polls and sockets, lets requests in flight finish, and closes the database.
    pub async fn stop(self) {
        self.app.stopping.cancel();
        self.tasks.close();
        let finish = async {
            self.tasks.wait().await;
            self.app.db.close().await;
        };
        if tokio::time::timeout(GRACE, finish).await.is_err() {
            tracing::warn!(
                "some requests were still running after {GRACE:?}; what they had not committed is rolled back"
            );
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.app.stopping.cancel();
    }
}
