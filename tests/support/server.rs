use std::{ops::Deref, time::Duration};

use watchbill::{clock::Clock, config::Config, server::Server};

use super::{ADMIN_TOKEN, Api, Database, Engine, FromEngine, SIGNING_SECRET};

/// A real server in this process, on a clock that stands still. Its jobs run when the test says.
/// It derefs to an admin's client.
pub struct TestServer {
    pub server: Server,
    pub clock: Clock,
    pub database: Database,
    config: Config,
    admin: Api,
}

impl TestServer {
    pub async fn configured(engine: Engine, change: impl FnOnce(&mut Config)) -> Self {
        Self::configured_at(engine, Clock::manual("2026-03-02T09:00:00Z".parse().unwrap()), change).await
    }

    pub async fn configured_at(engine: Engine, clock: Clock, change: impl FnOnce(&mut Config)) -> Self {
        let database = Database::migrated(engine).await;
        let mut config = Self::config(&database);
        change(&mut config);
        Self::start(database, config, clock).await
    }

    /// On a database that another server has left.
    pub async fn on(database: Database, clock: Clock) -> Self {
        let config = Self::config(&database);
        Self::start(database, config, clock).await
    }

    fn config(database: &Database) -> Config {
        Config {
            listen: ([127, 0, 0, 1], 0).into(),
            database: Some(database.url.clone()),
            admin_token: Some(ADMIN_TOKEN.to_owned()),
            secrets: [("SIGNING".to_owned(), SIGNING_SECRET.to_owned())].into(),
            ..Config::default()
        }
    }

    async fn start(database: Database, config: Config, clock: Clock) -> Self {
        let server = Server::start(config.clone(), clock.clone()).await.unwrap();
        let admin = Api::new(&format!("http://{}", server.address())).with_token(ADMIN_TOKEN);
        Self { server, clock, database, config, admin }
    }

    /// A new server on the same database, which remembers nothing else.
    pub async fn restart(self) -> Self {
        self.server.stop().await;
        Self::start(self.database, self.config, self.clock).await
    }

    /// Another server on the same database, and an admin's client of it.
    pub async fn second_node(&self) -> (Server, Api) {
        let server = Server::start(self.config.clone(), self.clock.clone()).await.unwrap();
        let admin = Api::new(&server.url()).with_token(ADMIN_TOKEN);
        (server, admin)
    }

    pub async fn run_jobs(&self) {
        self.server.run_due_jobs().await.unwrap();
    }

    /// Lets time go by with the server awake: every ten seconds its evaluations run, and its jobs.
    pub async fn watch(&self, mut seconds: u64) {
        loop {
            let step = seconds.min(10);
            self.clock.advance(Duration::from_secs(step));
            self.server.run_due_evaluations().await.unwrap();
            self.run_jobs().await;
            seconds -= step;
            if seconds == 0 {
                return;
            }
        }
    }

    /// Moves the clock on, and runs the jobs that come due.
    pub async fn pass(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
        self.run_jobs().await;
    }
}

impl FromEngine for TestServer {
    async fn from_engine(engine: Engine) -> Self {
        Self::configured(engine, |_| {}).await
    }
}

impl Deref for TestServer {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.admin
    }
}
