package jobfile

import (
	"reflect"
	"strings"
	"time"
)

// Key describes a key of the job file to those who complete or record it.
type Key struct {
	// Name has NAME where a user chooses one.
	Name, Meaning string
	// Kind says how a value is written, such as "time" or "list of path".
	Kind string
	// Choices lists the values, if there are only a few.
	Choices []string
	// Live says that an edit reaches a running job, and Varies that a sweep may try values of it.
	Live, Varies bool
}

// choices repeats what the sections' Validate methods accept. A test keeps the two alike.
var choices = map[string]string{
	"data.task":          "binary multiclass regression",
	"data.format":        "csv tsv libsvm libffm parquet tfrecord idx",
	"data.decimal":       "point comma",
	"data.dates":         "day_first month_first",
	"model.type":         "linear fm mf mlp deepfm",
	"train.schedule":     "constant cooldown linear cosine plateau",
	"train.optimizer":    "adagrad adam ftrl momentum sgd",
	"train.mode":         "async sync",
	"cluster.kernels":    "auto avx512 avx2 neon go",
	"cluster.wire":       "float32 bfloat16",
	"cluster.sockets":    "unix tcp",
	"cluster.log_level":  "debug info warn error",
	"cluster.log_format": "text json",
	"sweep.method":       "grid random",
}

// Keys lists every key, in the order of the manual.
func Keys() (all []Key) {
	add := func(k key, live bool) {
		kind := kindOf(k.Type)
		if k.Tag.Get("path") != "" {
			kind = strings.Replace(kind, "text", "path", 1)
		}
		varies := Sweep{Try: map[string]Axis{k.name: {Values: []string{}}}}.checkAxis(k.name) == nil
		all = append(all, Key{k.name, k.Tag.Get("doc"), kind, strings.Fields(choices[k.name]), live, varies})
	}
	for _, k := range allKeys() {
		add(k, k.live())
		if k.Type.Kind() == reflect.Map && k.Type.Elem().Kind() == reflect.Struct {
			for _, inner := range keysOf(k.Type.Elem(), k.name+".NAME") {
				add(inner, k.live())
			}
		}
	}
	return all
}

func kindOf(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return kindOf(t.Elem())
	case reflect.Slice:
		return "list of " + kindOf(t.Elem())
	case reflect.Map:
		return "map"
	case reflect.String:
		return "text"
	case reflect.Bool:
		return "truth"
	case reflect.Float32, reflect.Float64:
		return "number"
	}
	if t == reflect.TypeFor[time.Duration]() {
		return "time"
	}
	return "whole number"
}
