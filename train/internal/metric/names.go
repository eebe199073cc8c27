package metric

// Title is a metric's key in the status and in JSON, and its label for people.
type Title struct {
	Key, Label string
	// Brief says that the metric is also shown where room is short, as in an epoch's line.
	Brief bool
}

// Names lists the metrics in the order in which they are shown.
var Names = []Title{
	{"auc", "AUC", true},
	{"log_loss", "log loss", true},
	{"accuracy", "accuracy", true},
	{"rmse", "RMSE", true},
	{"calibration", "calibration", false},
	{"normalized_entropy", "normalized entropy", false},
	{"group_auc", "group AUC", true},
	{"ndcg_at_20", "NDCG@20", false},
	{"recall_at_20", "recall@20", false},
	{"sampled_loss", "sampled loss", true},
}
