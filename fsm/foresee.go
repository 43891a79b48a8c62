package fsm

// A Foreseeable command often changes nothing, as when a client declares what
// exists or polls an empty queue. It can then be answered without the log.
type Foreseeable interface {
	Command
	// foresee fills in the reply and returns true if apply would succeed and
	// change nothing. It changes nothing itself, not even the command.
	foresee(c *call) bool
}

// Foresee returns the reply that a command of a running epoch would get if it
// were next in the log and nothing were due, or nil if it must be applied.
func (m *Machine) Foresee(epoch, channel uint64, caller Caller, command Foreseeable) *Reply {
	c := &call{Machine: m, Caller: caller, address: address{m.epochs[epoch], channel}}
	if c.epoch == nil || c.failed() || !command.foresee(c) {
		return nil
	}
	return &c.reply
}

func (*Sync) foresee(*call) bool { return true }

// untimed returns a queue whose use restarts no timer and claims nothing, or nil.
func (c *call) untimed(name string) *Queue {
	q, err := c.accessible(name)
	if err != nil || q.options.Expires > 0 || q.IdleSince != 0 || q.Exclusive && q.Owner.Epoch == 0 {
		return nil
	}
	return q
}

func (d DeclareQueue) foresee(c *call) bool {
	q := c.untimed(d.Name)
	if q == nil {
		return false
	}
	if !d.Passive {
		if _, err := d.declare(c, q.vhost, q); err != nil {
			return false
		}
	}
	c.reply.count(q)
	return true
}

func (d *DeclareExchange) foresee(c *call) bool {
	v, err := c.vhost()
	return err == nil && v.exchanges[d.Name] != nil && d.apply(c) == nil
}

func (r *Bind) foresee(c *call) bool {
	v, err := c.checkBinding(&r.Binding)
	return err == nil && v.findBinding(&r.Binding) != nil
}

func (t *Take) foresee(c *call) bool {
	q := c.untimed(t.Queue)
	if q == nil || q.Live.Count > q.Unacked.Count {
		return false
	}
	c.reply.Batch = Batch{Start: q.Start(), End: q.End}
	return true
}
