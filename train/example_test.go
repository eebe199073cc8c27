package train_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

func Example() {
	if err := trainAndPredict("linear"); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 3000 examples were applied
	// news: yes
	// shop: no
}

func trainAndPredict(modelType string) error {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	clicks := filepath.Join(dir, "clicks.csv")
	if err := os.WriteFile(clicks, []byte("site,clicked\n"+strings.Repeat("news,yes\nshop,no\n", 500)), 0o666); err != nil {
		return err
	}

	cluster, config := job.Defaults(), train.Defaults()
	cluster.Out = filepath.Join(dir, "job")
	config.Data.Train, config.Data.Label = []string{clicks}, "clicked"
	config.Model.Type, config.Train.Epochs = modelType, 3
	observer := train.Observer{Finished: func(r train.Result) { fmt.Println(r.Examples, "examples were applied") }}
	if err := job.InProcess(context.Background(), cluster, train.Job{Config: config, Observer: observer}.Run); err != nil {
		return err
	}

	model, err := train.Load(context.Background(), cluster.Out)
	if err != nil {
		return err
	}
	defer model.Close()
	rows := [][]string{{"news"}, {"shop"}}
	predictions, err := model.Predict([]string{"site"}, rows)
	for i, p := range predictions {
		fmt.Printf("%s: %s\n", rows[i][0], p.Class)
	}
	return err
}
