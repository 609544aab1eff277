//! One scrape of one exporter, bounded in time and size. It follows no redirect and uses no proxy.

use std::io::BufRead;
use std::time::Duration;

use admitd_quota::activity::readings::{self, Reading};
use admitd_quota::requests::exporter::ExporterPod;
use anyhow::{Context, Result, bail, ensure};
use http::header::{CONNECTION, HOST};
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(5);
/// In bytes: the whole text, of which most is passed over; one line; and the lines that are kept.
const MAX_TEXT: usize = 16 << 20;
const MAX_LINE: usize = 16 << 10;
const MAX_KEPT: usize = 512 << 10;
const READ_BUFFER: usize = 32 << 10;

pub(super) async fn readings_of(exporter: &ExporterPod) -> Result<Vec<Reading>> {
    let signals = timeout(TIMEOUT, signals_of(exporter))
        .await
        .context("no answer in time")??;
    readings::read(&String::from_utf8(signals)?).context("the text is not in Prometheus' format")
}

async fn signals_of(ExporterPod { address, .. }: &ExporterPod) -> Result<Vec<u8>> {
    let stream = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .max_buf_size(READ_BUFFER)
        .handshake(stream)
        .await?;
    let request = Request::get("/metrics")
        .header(HOST, address.to_string())
        .header(CONNECTION, "close");
    let read = async move {
        let response = sender.send_request(request.body(String::new())?).await?;
        ensure!(response.status() == StatusCode::OK, "it answers {}", response.status());
        let (mut body, mut lines) = (response.into_body(), Lines::default());
        while let Some(frame) = body.frame().await {
            lines.add(frame?.data_ref().map_or(&[], AsRef::as_ref))?;
        }
        ensure!(lines.current.is_empty(), "the text ends in the middle of a line");
        Ok(lines.kept)
    };
    let (kept, ()) = tokio::try_join!(read, async { Ok(connection.await?) })?;
    Ok(kept)
}

#[derive(Default)]
struct Lines {
    seen: usize,
    current: Vec<u8>,
    kept: Vec<u8>,
}

impl Lines {
    fn add(&mut self, chunk: &[u8]) -> Result<()> {
        self.seen += chunk.len();
        let mut rest = chunk;
        while !rest.is_empty() {
            rest.read_until(b'\n', &mut self.current)?;
            if self.seen > MAX_TEXT || self.current.len() > MAX_LINE || self.kept.len() > MAX_KEPT {
                bail!("the text is too long");
            }
            if self.current.ends_with(b"\n") {
                if readings::is_signal(&self.current) {
                    self.kept.extend(&self.current);
                }
                self.current.clear();
            }
        }
        Ok(())
    }
}
