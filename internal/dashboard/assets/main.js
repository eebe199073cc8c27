// Keeps a stream of views open, and shows the latest.

import {showCurves} from './curves.js';
import {byId, el, show} from './dom.js';
import {moment, plural, sentence} from './format.js';
import {showSummary, showTime} from './summary.js';
import {showNodes, showTrials} from './tables.js';
import {showTimeline} from './timeline.js';

const retryAfter = 500, silentAfter = 12000;
const stateTones = {running: 'live', starting: 'live', restarting: 'warn', succeeded: 'good', failed: 'bad'};
let view, source, timer, connected = false;

const notice = (tone, heading, text, ...more) => el('div', {class: `notice ${tone}`}, el('strong', {}, heading), el('p', {}, text), more);

function showNotices({status, ended, stale, trouble}) {
  const {error, config_error: configError, checkpoint_error: checkpointError, scheduling_fallbacks: fallbacks, waiting} = status;
  show(byId('notices'),
    error && notice('bad', `The job failed: ${error.reason}`, error.message,
      error.stack && el('details', {}, el('summary', {}, 'Stack'), el('pre', {}, error.stack))),
    configError && notice('warn', 'The job file on disk is not the one in force', configError),
    checkpointError && notice('warn', 'The last checkpoint failed', checkpointError),
    fallbacks > 0 && notice('warn', 'A scheduling profile failed', `${plural(fallbacks, 'closure')} took the default route.`),
    trouble && notice('warn', 'The folder cannot be read in full', sentence(trouble)),
    stale && notice('warn', 'Nothing is running this job', 'Its status is no longer kept, so its writer was killed or is frozen. The job’s own command resumes it.'),
    waiting && !stale && notice('idle', 'Waiting', sentence(waiting)),
    !connected && !ended && notice('warn', 'No answer from the job',
      'This is the last that it sent. The page catches up when a coordinator is back. If the job is over, muster dashboard DIR shows how it ended.'));
}

function render() {
  if (!view) return;
  const {status, name, ended, stale} = view, live = connected && !ended && !stale;
  const state = live || ended ? status.state : stale ? 'stale' : 'reconnecting';
  const share = status.progress.examples_applied / status.progress.examples_total;
  document.title = `${state === 'running' && share <= 1 ? `${Math.floor(100 * share)}%` : sentence(state)} · ${name} · Muster`;
  document.querySelector('main').hidden = false;
  byId('state').className = `pill ${live || ended ? stateTones[state] ?? 'idle' : 'warn'}`;
  show(byId('state'), state);
  show(byId('name'), name);
  show(byId('updated'), `${ended ? 'ended' : 'updated'} ${moment(status.updated)}`);
  for (const part of [showNotices, showSummary, showCurves, showTimeline, showTime, showTrials, showNodes]) part({...view, live});
}

function reconnect(after) {
  source?.close();
  clearTimeout(timer);
  timer = setTimeout(connect, after);
}

function lose() {
  connected = false;
  // An ended job may yet be resumed at this address.
  reconnect(view?.ended ? 10 * retryAfter : retryAfter);
  render();
}

// A frozen coordinator leaves its stream open.
function expectView() {
  clearTimeout(timer);
  timer = setTimeout(lose, silentAfter);
}

function connect() {
  source = new EventSource('views');
  source.onerror = lose;
  source.onmessage = message => {
    expectView();
    const next = JSON.parse(message.data);
    // A new coordinator answers before it has read the history.
    if (view && !next.history.events.length) next.history = view.history;
    [view, connected] = [next, true];
    if (!document.hidden) render();
  };
  expectView();
}

document.addEventListener('visibilitychange', render);
connect();
