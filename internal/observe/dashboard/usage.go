package dashboard

import "math"

// Spent is where closures have spent their time, in seconds.
type Spent struct {
	Reading   float64 `json:"reading_s"`
	Pulling   float64 `json:"pulling_s"`
	Computing float64 `json:"computing_s"`
	Pushing   float64 `json:"pushing_s"`
}

func (s Spent) total() float64 { return s.Reading + s.Pulling + s.Computing + s.Pushing }

func (s Spent) plus(other Spent, times float64) Spent {
	return Spent{
		s.Reading + times*other.Reading, s.Pulling + times*other.Pulling,
		s.Computing + times*other.Computing, s.Pushing + times*other.Pushing,
	}
}

// Usage holds the measurements from which advice is derived.
type Usage struct {
	Spent Spent `json:"spent"`
	// Server is the share of its cores that the busiest server uses.
	// Machine is the share that a local cluster uses of the machine's, and 0 for any other.
	Server  float64 `json:"server_busy"`
	Machine float64 `json:"machine_busy"`
}

// recentSeconds is how long it takes the weight of a sample to fall to 1/e.
const recentSeconds = 30

// blend takes in the usage of the latest seconds. It weighs them by their work, so an idle cluster keeps its advice.
func (u *Usage) blend(next Usage, seconds float64) {
	if next.Spent.total() <= 0 {
		return
	}
	u.Spent = next.Spent.plus(u.Spent, math.Exp(-seconds/recentSeconds))
	share := next.Spent.total() / u.Spent.total()
	u.Server += share * (next.Server - u.Server)
	u.Machine += share * (next.Machine - u.Machine)
}

// Advice says what would make a job faster.
type Advice struct {
	Verdict string `json:"verdict"`
	Reason  string `json:"reason"`
}

// advise returns nil until there has been enough work to judge by.
func (u Usage) advise() *Advice {
	const enoughSeconds, busy, mostly, muchReading = 0.5, 0.75, 0.5, 0.4
	total := u.Spent.total()
	waiting := (u.Spent.Pulling + u.Spent.Pushing) / total
	switch {
	case total < enoughSeconds:
		return nil
	case u.Machine >= busy:
		return &Advice{"Add machines", "The cluster keeps this machine's cores busy, " +
			"so more workers or servers on it would only share them."}
	case u.Server >= busy && waiting >= mostly:
		return &Advice{"Add servers", "Workers mostly wait for pulls and pushes, and the busiest server is short of cores."}
	case u.Server >= busy:
		return &Advice{"Add workers and servers", "Workers do most of the work, but the busiest server has little room for more of them."}
	case waiting >= mostly && u.Machine > 0:
		return &Advice{"Use larger batches", "Workers mostly wait for servers on the same machine that have cores to spare. " +
			"The steps are short, or other programs have the machine."}
	case waiting >= mostly:
		return &Advice{"Send less, or add servers", "Workers mostly wait for servers that have cores to spare, " +
			"which points to the network. Try larger batches or --wire bfloat16. More servers help if their links are full."}
	case u.Spent.Reading/total >= muchReading:
		return &Advice{"Add workers, or cache more", "Much of the time goes to reading data. " +
			"More workers read faster unless the storage is the limit, and later epochs read nothing that fits in cluster.cache_bytes."}
	}
	return &Advice{"Add workers", "Workers spend most of their time on their own work, and the servers have room for more of them."}
}
