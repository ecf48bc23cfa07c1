//! An open port, whose connections can take neither all of the process's files nor the place of those who have a token.

mod http;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

/// One port takes at most this part of the files that the process may have open.
const PARTS_OF_OPEN_FILES: u64 = 4;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// The soft limit is often 1,024, for the sake of programs that use `select`, so it is raised to the hard one.
fn most_open_files() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).map(|()| limit.maximum);
    raised.unwrap_or(limit.current).unwrap_or(u64::MAX)
}

pub struct Port {
    listener: TcpListener,
    most_connections: usize,
    open: Arc<Mutex<HashMap<u64, Standing>>>,
    accepted: u64,
}

struct Standing {
    is_admitted: bool,
    /// How many of its requests are being answered.
    uses: usize,
    idle_since: Instant,
    close: CancellationToken,
}

/// A connection's place at its port.
#[derive(Clone)]
pub struct Connection {
    id: u64,
    open: Arc<Mutex<HashMap<u64, Standing>>>,
    close: CancellationToken,
}

/// Keeps a connection from being closed to make room.
pub struct InUse(Connection);

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Port {
    pub fn new(listener: TcpListener, most_connections: usize) -> Self {
        let most_connections = most_connections.min((most_open_files() / PARTS_OF_OPEN_FILES) as usize);
        Self { listener, most_connections, open: Arc::default(), accepted: 0 }
    }

    pub async fn accept(&mut self) -> (TcpStream, Connection) {
        loop {
            let Ok((socket, _)) = self.listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            if !self.make_room().await {
                continue;
            }
            self.accepted += 1;
            let connection = Connection { id: self.accepted, open: self.open.clone(), close: CancellationToken::new() };
            let close = connection.close.clone();
            let standing = Standing { is_admitted: false, uses: 0, idle_since: Instant::now(), close };
            locked(&self.open).insert(connection.id, standing);
            return (socket, connection);
        }
    }

    /// If it is full, closes the oldest connection that has not been admitted, else the one that has been idle longest.
    /// Returns false if all are in use.
    async fn make_room(&self) -> bool {
        {
            let open = locked(&self.open);
            if open.len() < self.most_connections {
                return true;
            }
            let idle = open.values().filter(|it| it.uses == 0);
            let Some(spared) = idle.min_by_key(|it| (it.is_admitted, it.idle_since)) else { return false };
            spared.close.cancel();
        }
        // Its file is free only once its task has run.
        while locked(&self.open).len() >= self.most_connections {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        true
    }
}

impl Connection {
    /// Runs `conversation` until it ends, its place is needed, or it has gone for `patience` without being admitted.
    pub async fn hold(&self, patience: Duration, conversation: impl Future) {
        struct Place<'c>(&'c Connection);
        impl Drop for Place<'_> {
            fn drop(&mut self) {
                locked(&self.0.open).remove(&self.0.id);
            }
        }
        let _place = Place(self);
        let overstay = async {
            tokio::time::sleep(patience).await;
            if locked(&self.open).get(&self.id).is_some_and(|it| it.is_admitted) {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            _ = conversation => {}
            () = overstay => {}
            () = self.close.cancelled() => {}
        }
    }

    /// Its client has shown that it may be here.
    pub fn admit(&self) -> InUse {
        if let Some(standing) = locked(&self.open).get_mut(&self.id) {
            standing.is_admitted = true;
            standing.uses += 1;
        }
        InUse(self.clone())
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        if let Some(standing) = locked(&self.0.open).get_mut(&self.0.id) {
            standing.uses -= 1;
            standing.idle_since = Instant::now();
        }
    }
}
