// What the status says of epochs and trials, for the parts of the page that show it.

export const pairs = (object, text) => Object.entries(object ?? {}).map(([key, value]) => `${key}=${text(value)}`);
export const settingsOf = trial => pairs(trial.params, value => typeof value === 'string' ? value : JSON.stringify(value));
export const lossOf = metrics => metrics?.log_loss ?? metrics?.rmse ?? metrics?.loss ?? Infinity;
// costOf is lower for a better trial. Retrieval has no loss, and goes by its NDCG.
export const costOf = metrics => lossOf(metrics) === Infinity ? -(metrics?.ndcg_at_20 ?? -Infinity) : lossOf(metrics);
export const hasEnded = trial => ['succeeded', 'failed'].includes(trial.state);

// bestTrial may be undefined. The status marks the best, which settles a tie. Without a mark the lowest cost is the best.
export const bestTrial = ({trials = []}) => trials.find(t => t.best) ??
  trials.reduce((best, t) => costOf(t.metrics) < costOf(best?.metrics) ? t : best, undefined);

// modelOf returns the training that makes the saved model, if that is known.
export const modelOf = status => status.trials?.length ? bestTrial(status)?.training : status.training;

// judgedOn names the data that judges the epochs: "validation" or "held-out".
export const judgedOn = ({training, trials = []}) => [training, ...trials.map(t => t.training)].find(t => t?.data)?.data;

// With early stopping the total of examples is a limit or a guess, so a share of it or a time left would mislead.
export const stopsEarly = ({training, trials = []}) => [training, ...trials.map(t => t.training)].some(t => t?.early_stopping);

// knownTotal returns the examples that the job will apply, or 0 if that is not known.
export const knownTotal = status => stopsEarly(status) || status.following ? 0 : status.progress.examples_total;

// Epoch 0 is the model that training went on from.
export const epochName = epoch => epoch > 0 ? `epoch ${epoch}` : 'the starting model';
