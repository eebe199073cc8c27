// Shows the latest view that stream.js has.

import {showCurves} from './curves.js';
import {byId, el, show} from './dom.js';
import {followingWarnings} from './following.js';
import {moment, plural, sentence} from './format.js';
import {briefProgress, showSummary, showTime} from './summary.js';
import {showNodes, showTrials} from './tables.js';
import {showTimeline} from './timeline.js';

const stateTones = {running: 'live', starting: 'live', restarting: 'warn', succeeded: 'good', failed: 'bad'};
let view, link = 'connecting';

const notice = (tone, heading, text, ...more) => el('div', {class: `notice ${tone}`}, el('strong', {}, heading), el('p', {}, text), more);

function linkNotice() {
  if (link === 'refused') {
    return notice('warn', 'This page’s token is no longer accepted',
      'Something else now has this address. Open the address that the job printed, or run muster dashboard DIR.');
  }
  return ['reconnecting', 'disconnected'].includes(link) && !view?.ended && notice('warn', 'No answer from the job',
    'This is the last that it sent. The page catches up when a coordinator is back. ' +
    'If the job is over, muster dashboard DIR shows how it ended.');
}

function showNotices({status, stale, trouble}) {
  const {error, config_error: configError, checkpoint_error: checkpointError, scheduling_fallbacks: fallbacks, waiting} = status;
  show(byId('notices'),
    error && notice('bad', `The job failed: ${error.reason}`, error.message,
      // The stack of any other failure is only where it was noticed.
      error.reason === 'panic' && error.stack && el('details', {}, el('summary', {}, 'Stack'), el('pre', {}, error.stack))),
    configError && notice('warn', 'The job file on disk is not the one in force', configError),
    checkpointError && notice('warn', 'The last checkpoint failed', checkpointError),
    status.following && followingWarnings(status.following).map(([heading, text]) => notice('warn', heading, text)),
    fallbacks > 0 && notice('warn', 'A scheduling profile failed', `${plural(fallbacks, 'closure')} took the default route.`),
    trouble && notice('warn', 'The folder cannot be read in full', sentence(trouble)),
    stale && notice('warn', 'Nothing is running this job', 'Its status is no longer kept, so its writer was killed or is frozen. The job’s own command resumes it.'),
    waiting && !stale && notice('idle', 'Waiting', sentence(waiting)),
    linkNotice());
}

const isLive = () => link === 'live' && !view.ended && !view.stale;
const shownState = () => isLive() || view.ended ? view.status.state : view.stale ? 'stale' : link;

function showTitle() {
  if (!view) return;
  const state = shownState();
  document.title = `${state === 'running' && briefProgress(view.status) || sentence(state)} · ${view.name} · Muster`;
}

function render() {
  if (!view) {
    show(byId('notices'), linkNotice());
    return;
  }
  const {status, name, ended} = view, live = isLive(), state = shownState();
  showTitle();
  document.querySelector('main').hidden = false;
  byId('state').className = `pill ${live || ended ? stateTones[state] ?? 'idle' : 'warn'}`;
  show(byId('state'), state);
  show(byId('name'), name);
  show(byId('updated'), `${ended ? 'ended' : 'updated'} ${moment(status.updated)}`);
  for (const part of [showNotices, showSummary, showCurves, showTimeline, showTime, showTrials, showNodes]) part({...view, live});
}

// startStream returns the port of the worker, which it starts unless another tab has.
function startStream() {
  // The address may hold a password, with which the worker could fetch nothing.
  const address = new URL('stream.js', location.origin + location.pathname).href;
  const script = globalThis.trustedTypes?.createPolicy('stream', {createScriptURL: () => address}).createScriptURL('') ?? address;
  const options = {name: new URLSearchParams(location.search).get('token') ?? ''};
  return globalThis.SharedWorker ? new SharedWorker(script, options).port : new Worker(script, options);
}

const stream = startStream();
stream.onmessage = ({data: news}) => {
  ({view, link} = news);
  stream.postMessage(news.serial);
  // Only the title of a hidden tab can be seen.
  if (document.hidden) showTitle(); else render();
};
stream.postMessage(null);
document.addEventListener('visibilitychange', render);
