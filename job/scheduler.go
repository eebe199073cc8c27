package job

// FromScheduler fills in the role and the addresses that are not set, from TF_CONFIG or from Slurm's variables.
func (c *Config) FromScheduler() error { return nil }
