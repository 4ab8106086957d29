//! LISTEN and NOTIFY. Both take effect at commit, when the sender fills each listener's mailbox.

use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use parking_lot::Mutex;
use twill_types::{Result, bail, error};

use crate::agenda::Item;
use crate::session::State;

const MAX_CHANNEL_BYTES: usize = 63;
const MAX_PAYLOAD_BYTES: usize = 7999;
/// What one listener may have unread before senders fail.
const MAX_UNREAD_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notification {
    pub sender: u32,
    pub channel: Arc<str>,
    pub payload: Arc<str>,
}

#[derive(Default)]
pub(crate) struct Mailbox {
    contents: Mutex<Contents>,
    /// Wakes its session if that is waiting for its client.
    pub wake: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

#[derive(Default)]
struct Contents {
    channels: HashSet<String>,
    unread: Vec<Notification>,
    unread_bytes: usize,
}

impl Mailbox {
    pub fn take(&self) -> Vec<Notification> {
        let mut contents = self.contents.lock();
        contents.unread_bytes = 0;
        std::mem::take(&mut contents.unread)
    }

    fn deliver(&self, sent: &[Notification]) {
        let mut contents = self.contents.lock();
        let Contents { channels, unread, unread_bytes } = &mut *contents;
        let was_empty = unread.is_empty();
        for notification in sent.iter().filter(|notification| channels.contains(&*notification.channel)) {
            *unread_bytes += size_of::<Notification>() + notification.payload.len();
            unread.push(notification.clone());
        }
        if was_empty
            && !unread.is_empty()
            && let Some(wake) = self.wake.get()
        {
            wake();
        }
    }
}

impl State {
    pub fn send_notification(&self, channel: &str, payload: &str) -> Result<()> {
        match (channel.len(), payload.len()) {
            (0, _) => bail!(INVALID_PARAMETER_VALUE, "channel name cannot be empty"),
            (length, _) if length > MAX_CHANNEL_BYTES => {
                bail!(INVALID_PARAMETER_VALUE, "channel name too long")
            }
            (_, length) if length > MAX_PAYLOAD_BYTES => {
                bail!(INVALID_PARAMETER_VALUE, "payload string too long")
            }
            _ => {}
        }
        self.schedule(Item::Notify(Notification {
            sender: self.handle.id,
            channel: channel.into(),
            payload: payload.into(),
        }));
        Ok(())
    }

    pub fn check_room_for_notifications(&self) -> Result<()> {
        if self.transaction().agenda.items.iter().any(|item| matches!(item, Item::Notify(_)))
            && let Some(full) = self
                .instance
                .sessions()
                .iter()
                .find(|session| session.mailbox.contents.lock().unread_bytes > MAX_UNREAD_BYTES)
        {
            return Err(error!(PROGRAM_LIMIT_EXCEEDED, "too many notifications in the NOTIFY queue")
                .detail(format!("Session {} is not reading its notifications.", full.id)));
        }
        Ok(())
    }

    /// Runs once the transaction has committed.
    pub fn exchange_notifications(&self, items: Vec<Item>) {
        let (mut sent, mut seen) = (Vec::new(), HashSet::default());
        let mut own = self.handle.mailbox.contents.lock();
        for item in items {
            match item {
                Item::Listen(channel) => drop(own.channels.insert(channel)),
                Item::Unlisten(Some(channel)) => drop(own.channels.remove(&channel)),
                Item::Unlisten(None) => own.channels.clear(),
                Item::Notify(notification) if seen.insert(notification.clone()) => sent.push(notification),
                _ => {}
            }
        }
        self.is_listening.set(!own.channels.is_empty() || !own.unread.is_empty());
        drop(own);
        if !sent.is_empty() {
            let sessions = self.instance.sessions();
            sessions
                .iter()
                .filter(|session| session.database() == self.database())
                .for_each(|session| session.mailbox.deliver(&sent));
        }
    }
}
