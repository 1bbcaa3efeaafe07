//! The link between the leader and one follower: batches of JSON lines, each ended by the time at which it was taken.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use fairlead_runtime::Key;
use fairlead_tunnel::Stream;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter, split},
    sync::Notify,
    time::timeout,
};

use crate::{
    members::MemberState,
    step::{ClusterTask, Observation},
};

/// The longest time between two batches.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// What came over a link longer ago may be out of date.
const MAX_LAG: SignedDuration = SignedDuration::from_secs(5);
/// A link that is silent for this long is closed.
const MAX_SILENCE: Duration = Duration::from_secs(15);
/// The leader compares a follower's times with its own, so a bake can be too short by as much as this.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(super) enum ToFollower {
    /// Forget this member's tasks. The tasks that it is to have follow.
    Clear(String),
    /// `None` takes the task away.
    Task(TaskName, Option<Arc<ClusterTask>>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToLeader {
    /// A report on a member, by its name in the fleet. `None` if the follower no longer owns the member.
    Member(String, Option<Arc<Report>>),
    Observed(TaskName, Arc<Observation>),
    IsBacklogged(bool),
}

/// One rollout in one member.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct TaskName {
    namespace: String,
    rollout: String,
    pub(super) member: String,
}

/// A follower's report on one of its members.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Report {
    /// The UID of the member's object. The leader may know a later or an earlier object of the same name.
    pub(super) uid: String,
    pub(super) state: MemberState,
}

#[derive(Serialize, Deserialize)]
enum Line<T> {
    Message(T),
    AsOf(Timestamp),
}

/// The leader's or the follower's end.
pub(super) trait LinkEnd: Sync {
    type Sends: Serialize + Send;
    type Receives: DeserializeOwned;

    /// Notified when there is something to send.
    fn send_signal(&self) -> &Notify;

    fn next_batch(&self) -> Vec<Self::Sends>;

    fn receive(&self, message: Self::Receives);

    /// Notes that everything which the other end had to send at `time` has been received.
    fn note_as_of(&self, time: Timestamp);
}

impl TaskName {
    pub(super) fn new(rollout: &Key, member: &str) -> Self {
        Self {
            namespace: rollout.namespace().unwrap_or_default().to_owned(),
            rollout: rollout.name().to_owned(),
            member: member.to_owned(),
        }
    }

    pub(super) fn rollout(&self) -> Key {
        Key::new("", Some(&self.namespace), &self.rollout)
    }
}

pub(super) fn is_recent(as_of: Timestamp) -> bool {
    as_of.duration_until(Timestamp::now()) <= MAX_LAG
}

pub(super) fn clock_problem(skew: SignedDuration) -> Option<String> {
    let seconds = skew.as_secs();
    (skew > MAX_CLOCK_SKEW)
        .then(|| format!("the replicas' clocks are {seconds}s apart; synchronize their nodes"))
}

/// Returns why the link has ended.
pub(super) async fn run(stream: Box<dyn Stream>, end: &impl LinkEnd) -> io::Error {
    let (reader, writer) = split(stream);
    let Err(error) = tokio::select! {
        ended = receive(reader, end) => ended,
        ended = send(writer, end) => ended,
    };
    error
}

async fn receive<E: LinkEnd>(reader: impl AsyncRead + Unpin, end: &E) -> io::Result<Infallible> {
    let mut lines = BufReader::new(reader).lines();
    loop {
        let silent = |_| io::Error::other(format!("it was silent for {MAX_SILENCE:?}"));
        let line = timeout(MAX_SILENCE, lines.next_line()).await.map_err(silent)??;
        match serde_json::from_str::<Line<E::Receives>>(&line.ok_or(io::ErrorKind::UnexpectedEof)?)? {
            Line::Message(message) => end.receive(message),
            // A time in the past may only be a delay. If the other clock is behind, the other end notices that.
            Line::AsOf(time) => match clock_problem(Timestamp::now().duration_until(time)) {
                Some(problem) => return Err(io::Error::other(problem)),
                None => end.note_as_of(time),
            },
        }
    }
}

async fn send(writer: impl AsyncWrite + Unpin, end: &impl LinkEnd) -> io::Result<Infallible> {
    let mut writer = BufWriter::new(writer);
    loop {
        let as_of = Line::AsOf(Timestamp::now());
        for line in end.next_batch().into_iter().map(Line::Message).chain([as_of]) {
            let mut json = serde_json::to_vec(&line)?;
            json.push(b'\n');
            writer.write_all(&json).await?;
        }
        writer.flush().await?;
        let _ = timeout(HEARTBEAT, end.send_signal().notified()).await;
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use tokio::io::duplex;

    use super::*;

    #[derive(Default)]
    struct Recorder {
        send_signal: Notify,
        heard: Mutex<Vec<String>>,
    }

    impl LinkEnd for Recorder {
        type Sends = ();
        type Receives = String;

        fn send_signal(&self) -> &Notify {
            &self.send_signal
        }

        fn next_batch(&self) -> Vec<()> {
            Vec::new()
        }

        fn receive(&self, message: String) {
            self.heard.lock().push(message);
        }

        fn note_as_of(&self, _: Timestamp) {
            self.heard.lock().push("as of".into());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_link_ends_when_it_is_silent_or_the_other_clock_is_ahead() {
        for (ahead, heard, cause) in [(-60, 2, "it was silent"), (60, 1, "the replicas' clocks are")] {
            let (own, mut other) = duplex(1 << 16);
            let time = Timestamp::now() + SignedDuration::from_secs(ahead);
            for line in [Line::Message("task"), Line::AsOf(time)] {
                other.write_all(format!("{}\n", serde_json::json!(line)).as_bytes()).await.unwrap();
            }
            let end = Recorder::default();
            assert!(run(Box::new(own), &end).await.to_string().starts_with(cause));
            assert_eq!(*end.heard.lock(), ["task", "as of"][..heard]);
        }
    }
}
