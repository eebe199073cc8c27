package discovery

import (
	"maps"
	"strings"
	"testing"
)

type variables = map[string]string

type example struct {
	name        string
	env         variables
	given, want Place
	refusal     string
}

func check(t *testing.T, examples []example) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			got, err := e.given.Complete(func(name string) string { return e.env[name] })
			if e.refusal != "" && (err == nil || !strings.Contains(err.Error(), e.refusal)) {
				t.Fatalf("got the error %v, want one with %q", err, e.refusal)
			} else if e.refusal == "" && (err != nil || got != e.want) {
				t.Fatalf("got %+v and %v, want %+v", got, err, e.want)
			}
		})
	}
}

func tf(cluster, kind, index string) variables {
	task := `{"type":"` + kind + `","index":` + index + `}`
	return variables{"TF_CONFIG": `{"cluster":{` + cluster + `},"task":` + task + `,"environment":"cloud"}`}
}

func TestTFConfig(t *testing.T) {
	const (
		headless = `"ps":["p0:2222","p1:2223"],"worker":["w0:2224","w1:2225"]`
		full     = `"chief":["c.ns.svc:2221"],` + headless
		leader   = "c.ns.svc:2221"
	)
	coordinator, worker := Place{Role: "coordinator", Listen: ":2221", Servers: 2}, Place{Role: "worker", Join: leader, Servers: 2}
	check(t, []example{
		{name: "none"},
		{name: "empty", env: variables{"TF_CONFIG": " {} "}},
		{name: "one task is a local cluster", env: tf(`"worker":["w:1"]`, "worker", "0")},
		{name: "chief", env: tf(full, "chief", "0"), want: coordinator},
		{name: "master", env: tf(`"master":["m:2221"],`+headless, "master", "0"), want: coordinator},
		{name: "worker", env: tf(full, "worker", "0"), want: worker},
		{name: "index as a string", env: tf(full, "ps", `"1"`), want: Place{Role: "ps", Join: leader, Listen: ":2223", Servers: 2}},
		{name: "ps beside the chief", env: tf(`"chief":["a:1"],"ps":["a:2"],"worker":["b:3"]`, "ps", "0"),
			want: Place{Role: "ps", Join: "a:1", Listen: ":2", Advertise: "a", Servers: 1}},
		{name: "no chief: worker 0", env: tf(headless, "worker", "0"), want: Place{Role: "coordinator", Listen: ":2224", Servers: 2}},
		{name: "no chief: worker 1", env: tf(headless, "worker", "1"), want: Place{Role: "worker", Join: "w0:2224", Servers: 2}},
		{name: "loopback stays loopback", env: tf(`"chief":["[::1]:7"],`+headless, "chief", "0"),
			want: Place{Role: "coordinator", Listen: "[::1]:7", Servers: 2}},
		{name: "an evaluator's address is not read", env: tf(full+`,"evaluator":[7]`, "chief", "0"), want: coordinator},
		{name: "an evaluator", env: tf(full, "evaluator", "0"), want: Place{Role: Evaluator}},
		{name: "an evaluator never leads", env: tf(full, "evaluator", "0"), given: Place{Role: "coordinator"},
			want: Place{Role: Evaluator}},
		{name: "--role wins", env: tf(full, "ps", "0"), given: Place{Role: "worker"}, want: worker},
		{name: "--listen wins", env: tf(full, "chief", "0"), given: Place{Listen: "h:1"},
			want: Place{Role: "coordinator", Listen: "h:1", Servers: 2}},
		{name: "--join wins", env: tf(full, "worker", "0"), given: Place{Join: "h:1"},
			want: Place{Role: "worker", Join: "h:1", Servers: 2}},
		{name: "flags need no TF_CONFIG", env: variables{"TF_CONFIG": "{"}, given: worker, want: worker},
		{name: "sparse worker 0", env: tf(`"ps":["p:1"],"worker":{"0":"w:2"}`, "worker", "0"), given: Place{Join: "c:3"},
			want: Place{Role: "worker", Join: "c:3"}},
		{name: "sparse ps", env: tf(`"ps":["p:1"],"worker":{}`, "ps", "4"), given: Place{Join: "c:3"},
			want: Place{Role: "ps", Join: "c:3", Listen: ":1"}},
		{name: "sparse chief", env: tf(`"ps":[],"worker":{}`, "chief", "0"), given: Place{Join: "c:3"},
			want: Place{Role: "coordinator", Listen: ":3"}},

		{name: "sparse without --join", env: tf(`"ps":["p:1"],"worker":{"0":"w:2"}`, "worker", "0"), refusal: "give it with --join"},
		{name: "cut off", env: variables{"TF_CONFIG": `{"cluster":`}, refusal: "TF_CONFIG: not JSON"},
		{name: "a list", env: variables{"TF_CONFIG": `{"cluster":[]}`}, refusal: "cluster cannot be a JSON array"},
		{name: "bad index", env: tf(full, "ps", `"one"`), refusal: `task.index must be a whole number from 0, not "one"`},
		{name: "index too high", env: tf(full, "ps", "2"), refusal: "ps 2, and the cluster lists 2"},
		{name: "bad type", env: tf(full, "boss", "0"), refusal: `not "boss"`},
		{name: "no port", env: tf(`"chief":["c"],`+headless, "ps", "0"), refusal: `"c" is not HOST:PORT`},
		{name: "no list", env: tf(`"chief":"c:1",`+headless, "ps", "0"), refusal: "in place of a list"},
		{name: "two chiefs", env: tf(`"master":["m:1"],`+full, "ps", "0"), refusal: "one coordinator"},
		{name: "no ps", env: tf(`"worker":["a:1","b:1"]`, "worker", "1"), refusal: "no ps task"},
		{name: "no worker left", env: tf(`"ps":["p:1"],"worker":["a:1"]`, "worker", "0"), refusal: "leaves no worker"},
	})
}

func TestSlurm(t *testing.T) {
	batch := variables{"SLURM_JOB_ID": "1230042", "SLURM_JOB_NODELIST": "n[07-09]", "SLURM_NTASKS": "5", "SLURM_PROCID": "0"}
	task := func(rank string, more ...string) variables {
		env := maps.Clone(batch)
		env["SLURM_PROCID"], env["SLURM_STEP_NUM_TASKS"], env["SLURM_STEP_NODELIST"] = rank, "5", "n[08-09]"
		for i := 0; i < len(more); i += 2 {
			env[more[i]] = more[i+1]
		}
		return env
	}
	two := Place{Servers: 2}
	check(t, []example{
		{name: "a batch script is a local cluster", env: batch},
		{name: "so is one task", env: task("0", "SLURM_STEP_NUM_TASKS", "1")},
		{name: "and a shell", env: task("0", "SLURM_PTY_PORT", "4000")},
		{name: "first", env: task("0"), want: Place{Role: "coordinator", Listen: ":20042"}},
		{name: "last server", env: task("2"), given: two, want: Place{Role: "ps", Join: "n08:20042", Servers: 2}},
		{name: "first worker", env: task("3"), given: two, want: Place{Role: "worker", Join: "n08:20042", Servers: 2}},
		{name: "a server beside the coordinator", env: task("1", "SLURMD_NODENAME", "n08"),
			want: Place{Role: "ps", Join: "n08:20042", Listen: ":0", Advertise: "n08"}},
		{name: "one host", env: task("0", "SLURM_STEP_NODELIST", "n08"), want: Place{Role: "coordinator", Listen: "127.0.0.1:20042"}},
		{name: "--listen is the coordinator's", env: task("1"), given: Place{Listen: "0.0.0.0:7"}, want: Place{Role: "ps", Join: "n08:7"}},
		{name: "so is --join", env: task("0"), given: Place{Join: "n08-ib:7"}, want: Place{Role: "coordinator", Listen: ":7"}},
		{name: "a given role", env: task("0"), given: Place{Role: "worker"}, want: Place{Role: "worker", Join: "n07:20042"}},
		{name: "a coordinator in the script", env: batch, given: Place{Role: "coordinator"},
			want: Place{Role: "coordinator", Listen: ":20042"}},

		{name: "too few", env: task("0"), given: Place{Servers: 4}, refusal: "5 tasks are too few"},
		{name: "bad rank", env: task("x"), refusal: "SLURM_PROCID: must be"},
		{name: "rank too high", env: task("5"), refusal: "no task 5"},
		{name: "bad list", env: task("0", "SLURM_STEP_NODELIST", "n[1-"), refusal: "SLURM_STEP_NODELIST"},
	})
}

func TestFirstHost(t *testing.T) {
	for list, want := range map[string]string{
		"a": "a", "gpu-1.lab": "gpu-1.lab", "n[007]": "n007", "a,b": "a and more", "n[01-04,07],m": "n01 and more",
		"n[3,1]": "n3 and more", "rack[1-2]n[08-11]-ib": "rack1n08-ib and more",
		"": "", "n[]": "", "n[a]": "", "n[1": "", "a,,b": "", "a b": "",
	} {
		got, several, err := firstHost(list)
		if several {
			got += " and more"
		}
		if got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q and %v, want %q", list, got, err, want)
		}
	}
}
