// A worker that keeps one stream of views open for all of a dashboard's tabs, as a browser allows only six connections to a host.
// Its name is the token. A tab sends the serial of the last news that it had, and is answered once there is other news.

const retryAfter = 200, slowRetryAfter = 2000, silentAfter = 12000, goneAfter = 30000;
const asking = new Set();
// The link is connecting, live, reconnecting, disconnected or refused.
let news = {serial: 0, link: 'connecting', view: null};
let heardAt = Date.now();

function tell(link, view) {
  if (link === news.link && view === news.view) return;
  news = {serial: news.serial + 1, link, view};
  for (const tab of asking) tab.postMessage(news);
  asking.clear();
}

// A tab that is closed or frozen stops asking, so nothing piles up for it.
function serve(tab) {
  tab.onmessage = ({data: serial}) => serial === news.serial ? asking.add(tab) : tab.postMessage(news);
}

function receive(view) {
  heardAt = Date.now();
  // A new coordinator answers before it has read the history.
  if (news.view && !view.history.events.length) view.history = news.view.history;
  tell('live', view);
}

// readStream returns the status of the response when the stream ends, or throws if it breaks.
async function readStream() {
  const request = new AbortController();
  // A frozen coordinator leaves its stream open.
  const watch = () => setTimeout(() => request.abort(), silentAfter);
  let timer = watch();
  try {
    const response = await fetch(self.name ? `views?${new URLSearchParams({token: self.name})}` : 'views', {signal: request.signal});
    if (!response.ok) return response.status;
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let text = '';
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      clearTimeout(timer);
      timer = watch();
      const events = (text + part.value).split('\n\n');
      text = events.pop();
      if (events.length) receive(JSON.parse(events.at(-1).slice('data: '.length)));
    }
    return response.status;
  } finally {
    clearTimeout(timer);
    request.abort();
  }
}

// follow goes on after the job has ended, as that may yet be resumed at this address.
async function follow() {
  for (;;) {
    const began = Date.now();
    const status = await readStream().catch(() => null);
    const link = status === 401 ? 'refused' : Date.now() - heardAt > goneAfter ? 'disconnected' : 'reconnecting';
    tell(link, news.view);
    const pause = link === 'reconnecting' && !news.view?.ended ? retryAfter : slowRetryAfter;
    await new Promise(resolve => setTimeout(resolve, began + pause - Date.now()));
  }
}

self.onconnect = event => serve(event.ports[0]);
// Where workers cannot be shared, each tab has its own.
serve(self);
follow();
