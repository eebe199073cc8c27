package train

import (
	"fmt"
	"strings"
)

// Metrics holds the metrics that suit the task: auc, log_loss and accuracy, or rmse.
// There is no auc unless the task is binary and both classes occur.
type Metrics map[string]float64

// String returns text such as "AUC 0.9184, log loss 0.2940, accuracy 0.8637".
func (m Metrics) String() string {
	var parts []string
	for _, metric := range [][2]string{{"auc", "AUC"}, {"log_loss", "log loss"}, {"accuracy", "accuracy"}, {"rmse", "RMSE"}} {
		if value, ok := m[metric[0]]; ok {
			parts = append(parts, fmt.Sprintf("%s %.4f", metric[1], value))
		}
	}
	return strings.Join(parts, ", ")
}
