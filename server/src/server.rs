//! Puts the parts together, and starts and stops them.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use crate::{
    accounts::{SignInThrottle, random_hex, sessions},
    alerts,
    app::App,
    clock::Clock,
    config::Config,
    db::Db,
    digest_key,
    graphql::Schema,
    http::{self, Services},
    inbox, interventions,
    jobs::Worker,
    learning,
    pipeline::Pipeline,
    replay::Backtests,
};

/// How long requests in flight get to finish.
const GRACE: Duration = Duration::from_secs(10);

/// A running server. Its jobs run only when asked: see [`Self::run_jobs_in_background`].
pub struct Server {
    app: App,
    address: SocketAddr,
    /// Slow jobs have a worker of their own, so that no intervention waits behind one.
    workers: [Arc<Worker>; 2],
    tasks: TaskTracker,
    _batcher: AbortOnDropHandle<()>,
}

fn worker(app: App) -> Worker {
    Worker::new(app)
        .handle(|tx, job| Box::pin(inbox::expire(tx, job)))
        .handle(|tx, job| Box::pin(interventions::dispatch(tx, job)))
        .handle(|tx, job| Box::pin(interventions::follow_settings(tx, job)))
        .handle(|tx, job| Box::pin(interventions::time_out(tx, job)))
        .handle(|tx, job| Box::pin(alerts::announce(tx, job)))
        .handle(|tx, job| Box::pin(learning::verify(tx, job)))
}

fn slow_worker(app: App, backtests: Backtests) -> Worker {
    Worker::new(app.clone()).handle_slowly(move |job| learning::adjust(app.clone(), backtests.clone(), job))
}

impl Server {
    pub async fn start(config: Config, clock: Clock) -> anyhow::Result<Self> {
        config.check()?;
        let listener = TcpListener::bind(config.listen)
            .await
            .with_context(|| format!("cannot listen on {}", config.listen))?;
        let address = listener.local_addr()?;
        let db = Db::open(&config.database_url()?).await?;
        let config = Arc::new(config);
        let digest_key = Arc::new(digest_key::load(&db, &clock, &config, random_hex::<32>()?).await?);
        let app = App { db, clock, config, digest_key, stopping: CancellationToken::new() };

        let (pipeline, batcher) = Pipeline::new(app.clone());
        let throttle = Arc::new(SignInThrottle::new(&app.clock));
        let backtests = Backtests::new(&app);
        let workers = [worker(app.clone()), slow_worker(app.clone(), backtests.clone())].map(Arc::new);
        let schema = Schema::new(&app, pipeline.clone(), backtests.clone(), throttle.clone());
        let tasks = TaskTracker::new();
        let router = http::router(Services {
            app: app.clone(),
            pipeline,
            backtests,
            schema,
            throttle,
            sockets: tasks.clone(),
        });
        // Without this, small replies and socket messages wait on Nagle's algorithm.
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let serving = axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>());
        tasks.spawn(serving.with_graceful_shutdown(app.stopping.clone().cancelled_owned()).into_future());

        let _batcher = AbortOnDropHandle::new(tokio::spawn(batcher.run()));
        Ok(Self { workers, app, address, tasks, _batcher })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where a browser reaches the server, with no slash at the end.
    pub fn url(&self) -> String {
        match &self.app.config.public_url {
            Some(url) => url.origin().ascii_serialization(),
            None if self.address.ip().is_unspecified() => format!("http://localhost:{}", self.address.port()),
            None => format!("http://{}", self.address),
        }
    }

    /// A new link that creates the first admin, unless there is already a way in.
    pub async fn setup_link(&self) -> anyhow::Result<Option<String>> {
        Ok(sessions::create_setup_link(&self.app).await?.map(|path| format!("{}{path}", self.url())))
    }

    pub fn run_jobs_in_background(&self) {
        for worker in self.workers.clone() {
            self.tasks.spawn(async move { worker.run_until_stopped().await });
        }
    }

    /// Runs every job that is due, and those that they make due.
    pub async fn run_due_jobs(&self) -> anyhow::Result<()> {
        let [quick, slow] = &self.workers;
        while quick.run_next().await? || slow.run_next().await? {}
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
