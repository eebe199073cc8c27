// What the status says of a job that follows a stream, for the parts of the page that show it.

import {count, duration, moment, plural, sentence} from './format.js';

const span = seconds => seconds < 10 ? `${seconds.toFixed(1)}s` : duration(seconds);

export function followingProgress({following, progress: {examples_applied: applied}}, live) {
  const {lag_s: lag, lag_files: files, lag_records: records, files: taken} = following;
  const left = files > 0 ? plural(files, 'file') : records > 0 && plural(records, 'record');
  const detail = [plural(applied, 'example'), taken > 0 && `${plural(taken, 'file')} taken`, live && left && `${left} to go`];
  return {headline: live && (lag >= 1 ? `${span(lag)} behind` : 'Up to date'), detail: detail.filter(Boolean).join('; ')};
}

// followingFigures returns pairs of a name and a value. An age is by the job's clock, as the browser's may differ.
export function followingFigures({following, updated}, live) {
  const {published, deletable_before: deletable, offsets} = following;
  const age = published && Math.max(Date.parse(updated) - Date.parse(published.at), 0) / 1000;
  return [
    live && ['Lag', span(following.lag_s)],
    ['Version', published ? count(published.version) : '–'],
    published && (live ? ['Its age', span(age)] : ['Cut at', moment(published.at)]),
    deletable && !offsets && ['Deletable: files before', moment(deletable)],
  ].filter(Boolean);
}

// followingWarnings returns pairs of a heading and a text.
export function followingWarnings({source_error: source, publish_error: publish, problems = []}) {
  return [
    source && ['The stream cannot be read', sentence(source)],
    publish && ['The last version was not published', sentence(publish)],
    problems.length > 0 && ['Some rows of the stream do not count', problems.join('\n')],
  ].filter(Boolean);
}
