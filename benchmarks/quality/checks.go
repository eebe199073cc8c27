package main

import "path/filepath"

// check is a row of the table. Its flags name only the label, the task, the model, the columns' roles and the cluster.
// A ~ in them stands for a space within a word.
type check struct {
	name, train, test, flags string
	metric                   string
	target                   float64
	// reference is what tuned baselines reach: logistic regression with buckets (LR), boosted trees (GB) or matrix factorization (MF).
	reference string
}

func (c check) meets(value float64) bool {
	if c.metric == "rmse" {
		return value <= c.target
	}
	return value >= c.target
}

// The columns of the taxi data that its references use, in the roles that they give them.
const taxiColumns = " --categorical pickup_community_area,dropoff_community_area,trip_start_hour,trip_start_day,trip_start_month" +
	" --ignore trip_start_timestamp,pickup_latitude,pickup_longitude,dropoff_latitude,dropoff_longitude," +
	"pickup_census_tract,dropoff_census_tract"

func checks(data, images string) []check {
	in := func(name string) string { return filepath.Join(data, name) }
	adult := func(name, flags string) check {
		return check{
			"adult, " + name, in("adult/adult.data"), in("adult/adult.test"),
			"--label 15 " + flags, "auc", 0.915, "LR 0.9184, GB 0.9275",
		}
	}
	return []check{
		adult("linear", "--model linear"),
		adult("1 worker", "--workers 1"),
		adult("2 workers", "--workers 2"),
		adult("4 workers", "--workers 4"),
		adult("8 workers", "--workers 8"),
		adult("sync", "--mode sync"),
		{"criteo, test.tsv", in("criteo/train.tsv"), in("criteo/test.tsv"), "--label 1", "auc", 0.725, "LR 0.7349, GB 0.7320"},
		{"criteo, week.csv", in("criteo/train.tsv"), in("criteo/week.csv"), "--label 1", "auc", 0.720, "LR 0.7315, GB 0.7182"},
		{"criteo-45k", in("criteo-45k/train.csv"), in("criteo-45k/test.csv"), "--label Label", "auc", 0.730, "LR 0.7322, GB 0.7370"},
		{
			"chicago-taxi, Parquet, big_tipper", in("chicago-taxi/train.parquet"), in("chicago-taxi/test.parquet"),
			"--label big_tipper" + taxiColumns, "auc", 0.945, "LR 0.9503, GB 0.9520",
		},
		{
			"chicago-taxi, TFRecord, tips, mlp",
			in("chicago-taxi/data_tfrecord-00000-of-00002.gz"), in("chicago-taxi/data_tfrecord-00001-of-00002.gz"),
			"--label tips --task regression --model mlp" + taxiColumns, "rmse", 1.18, "ridge 1.491, GB 1.111",
		},
		{"agaricus", in("agaricus/agaricus.txt.train"), in("agaricus/agaricus.txt.test"), "", "auc", 0.999, "LR 1.0000, GB 1.0000"},
		{
			"movielens, mf", in("movielens/train.csv"), in("movielens/test.csv"),
			"--label rating --task regression --model mf", "rmse", 0.850, "biases 0.8601, MF 0.8444",
		},
		{
			"Fashion-MNIST, mlp", filepath.Join(images, "train-images-idx3-ubyte.gz"), filepath.Join(images, "t10k-images-idx3-ubyte.gz"),
			"--model mlp", "accuracy", 0.88, "",
		},
	}
}
