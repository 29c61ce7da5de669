//! A TCP proxy on loopback. It stands in for a Service, or for the network to the API server.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
};

use parking_lot::Mutex;

pub(crate) struct Proxy {
    pub(crate) port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    targets: Vec<u16>,
    /// Every connection that it has accepted; `None` once the caller has closed it.
    callers: Vec<Option<TcpStream>>,
    /// The connections before this one lose all data.
    stalled_before: usize,
}

impl Proxy {
    /// With 0, on any port.
    pub(crate) fn start(port: u16) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = Arc::downgrade(&proxy.state);
        std::thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let Some(state) = state.upgrade() else { return };
                connect(&caller, &state);
            }
        });
        proxy
    }

    /// New connections go to these ports in turn. As with a Service, those that are open stay.
    pub(crate) fn route_to(&self, ports: &[u16]) {
        self.state.lock().targets = ports.to_vec();
    }

    /// The open connections go silent, and neither end is told.
    pub(crate) fn stall(&self) {
        let mut state = self.state.lock();
        state.stalled_before = state.callers.len();
    }

    /// Ends the open connections, and returns when their callers have noticed.
    pub(crate) fn hang_up(&self) {
        super::wait_until("the callers to hang up", || {
            let state = self.state.lock();
            let open = state.callers.iter().flatten();
            open.inspect(|caller| _ = caller.shutdown(Shutdown::Write)).count() == 0
        });
    }

    /// Closes the open connections.
    pub(crate) fn cut(&self) {
        for caller in self.state.lock().callers.iter().flatten() {
            caller.shutdown(Shutdown::Both).ok();
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
    }
}

fn connect(caller: &TcpStream, state: &Arc<Mutex<State>>) -> Option<()> {
    let (number, port) = {
        let state = state.lock();
        let number = state.callers.len();
        (number, state.targets[number.checked_rem(state.targets.len())?])
    };
    let target = TcpStream::connect(("127.0.0.1", port)).ok()?;
    state.lock().callers.push(caller.try_clone().ok());
    for (from, to, is_callers) in [(caller, &target, true), (&target, caller, false)] {
        let (mut from, mut to, state) =
            (from.try_clone().ok()?, to.try_clone().ok()?, state.clone());
        to.set_nodelay(true).ok();
        std::thread::spawn(move || {
            let (mut buffer, is_stalled) =
                (vec![0; 16 << 10], || number < state.lock().stalled_before);
            while let Ok(count @ 1..) = from.read(&mut buffer)
                && (is_stalled() || to.write_all(&buffer[..count]).is_ok())
            {}
            if !is_stalled() {
                to.shutdown(Shutdown::Write).ok();
                state.lock().callers[number].take_if(|_| is_callers);
            }
        });
    }
    Some(())
}
