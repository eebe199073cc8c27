package serve

// slots bounds how many of something are in flight. Nothing waits for one.
type slots chan struct{}

func (s slots) take() error {
	select {
	case s <- struct{}{}:
		return nil
	default:
		return errOverloaded
	}
}

func (s slots) full() bool { return len(s) == cap(s) }

// held is the slots of one request.
type held []slots

// take does nothing if the request has such a slot already.
func (h *held) take(s slots) error {
	for _, taken := range *h {
		if taken == s {
			return nil
		}
	}
	if err := s.take(); err != nil {
		return err
	}
	*h = append(*h, s)
	return nil
}

func (h *held) release() {
	for _, s := range *h {
		<-s
	}
}
