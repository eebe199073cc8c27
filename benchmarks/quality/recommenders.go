package main

import (
	"fmt"
	"path/filepath"
)

// recommenderChecks are the rows on the tables of [makeTables]. best is the best possible AUC on the ten fields.
func recommenderChecks(folder string, best float64) []check {
	on := func(table, name, flags, metric string, target float64, reference string) check {
		prefix := filepath.Join(folder, table)
		return check{name, prefix + "-train.csv", prefix + "-test.csv", flags, metric, target, reference}
	}
	const label, married = "--label label", "--positive Never~married"
	bestText := fmt.Sprintf("best possible %.4f", best)
	return []check{
		on("rated", "rated", label, "auc", 0.800, "PyTorch 0.766"),
		on("beauty", "beauty, history shares the item", label+" --shares history=item_id", "auc", 0.745, "PyTorch 0.740"),
		on("cds", "cds, retrieval", "--task retrieval --user user_id --item item_id", "recall_at_20", 0.145, "MF 0.1312, UltraGCN 0.1622"),
		on("fields", "ten fields, linear", label+" --model linear", "auc", 0, bestText),
		on("fields", "ten fields, fm", label+" --model fm", "auc", 0, bestText),
		on("fields", "ten fields, deepfm", label, "auc", 0, bestText),
		on("few-slopes", "500 numbers, 20 with slopes", label, "auc", 0.895, ""),
		on("all-slopes", "500 numbers, all with slopes", label, "auc", 0.875, ""),
		on("census", "census, income alone", "--label 42 --ignore 25,8", "auc", 0.945, "LightGBM 0.949"),
		on("census", "census, income of two labels", "--labels 42,8 --ignore 25 "+married, "auc:42", 0, ""),
		on("census", "census, marriage alone", "--label 8 --ignore 25,42 "+married, "auc", 0.990, "LightGBM 0.994"),
		on("census", "census, marriage of two labels", "--labels 42,8 --ignore 25 "+married, "auc:8", 0, ""),
	}
}

// relativeTargets returns the targets that follow from the medians of earlier rows. A row whose base has not run has none.
func relativeTargets(medians map[string]float64, best float64) map[string]float64 {
	const gapToClose, costOfSharing = 0.8, 0.003
	targets := map[string]float64{}
	if linear, ran := medians["ten fields, linear"]; ran {
		targets["ten fields, fm"] = linear + gapToClose*(best-linear)
		targets["ten fields, deepfm"] = linear + gapToClose*(best-linear)
	}
	for _, label := range []string{"income", "marriage"} {
		if alone, ran := medians["census, "+label+" alone"]; ran {
			targets["census, "+label+" of two labels"] = alone - costOfSharing
		}
	}
	return targets
}
