package recovery

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
)

// setCatalog replaces the catalog. Catalogs are never changed in place, as requests share them.
func (s *Manager) setCatalog(ctx context.Context, catalog *pb.Catalog) error {
	s.catalog = catalog
	return s.change(ctx, &pb.ControlRequest{Op: &pb.ControlRequest_Configure{Configure: catalog}})
}

// Declare creates a variable in its group, or finds the one of that name, which must be alike.
func (s *Manager) Declare(ctx context.Context, v *pb.Variable) (declared *pb.Variable, err error) {
	if err := variable.Check(v, int(s.Folder.Job.Partitions)); err != nil {
		return nil, fault.New(codes.InvalidArgument, "variable %.40q: %v", v.Name, err)
	}
	v.Id = compute.HashName(v.Name, v.Group)
	for _, part := range v.Parts {
		part.Id = compute.HashName(part.Name, v.Group)
	}
	err = s.exclusively(ctx, func(ctx context.Context) error {
		if i := slices.IndexFunc(s.catalog.Variables, func(old *pb.Variable) bool { return old.Id == v.Id }); i >= 0 {
			declared = s.catalog.Variables[i]
			if difference := variable.Difference(declared, v); difference != "" {
				return fault.Because(fault.Incompatible, codes.FailedPrecondition, "variable %q exists already, and %s", v.Name, difference)
			}
			return nil
		}
		if err := s.checkNamesFree(v); err != nil {
			return err
		}
		v.First, declared = variable.Place(s.catalog.Variables, s.Owners()), v
		before := s.catalog
		err := s.setCatalog(ctx, &pb.Catalog{Groups: before.Groups, Variables: append(slices.Clip(before.Variables), v)})
		if fault.HasReason(err, fault.OutOfMemory) {
			// The servers that had room free the variable again, so the job's other groups can go on.
			return cmp.Or(s.setCatalog(ctx, before), err)
		}
		return err
	})
	return declared, err
}

// checkNamesFree refuses a new variable that would share a name with a part of a joint table, or one of whose parts would share one.
func (s *Manager) checkNamesFree(v *pb.Variable) error {
	withParts := func(v *pb.Variable) []*pb.Variable { return append([]*pb.Variable{v}, v.Parts...) }
	wanted := withParts(v)
	for _, declared := range s.catalog.Variables {
		for _, old := range withParts(declared) {
			if !slices.ContainsFunc(wanted, func(w *pb.Variable) bool { return w.Id == old.Id }) {
				continue
			}
			if old == declared {
				return fault.Because(fault.Incompatible, codes.FailedPrecondition,
					"variable %q exists already, and is not a part", old.Name)
			}
			return fault.Because(fault.Incompatible, codes.FailedPrecondition,
				"variable %q exists already, as a part of %q", old.Name, declared.Name)
		}
	}
	return nil
}

// OpenGroup returns the id of a group, which is new unless an earlier generation left it open.
func (s *Manager) OpenGroup(ctx context.Context, parent uint64, name string) (id uint64, err error) {
	if err := variable.CheckName(name); err != nil {
		return 0, fault.New(codes.InvalidArgument, "group: %v", err)
	}
	err = s.exclusively(ctx, func(ctx context.Context) error {
		for _, group := range s.catalog.Groups {
			if group.Parent == parent && group.Name == name {
				id = group.Id
				return nil
			}
		}
		// A group that is opened again shares no id with its namesake, so its passes run afresh.
		id = compute.HashName(name, parent, s.Folder.Generation, s.serial)
		groups := append(slices.Clip(s.catalog.Groups), &pb.Group{Id: id, Parent: parent, Name: name})
		return s.setCatalog(ctx, &pb.Catalog{Groups: groups, Variables: s.catalog.Variables})
	})
	return id, err
}

// CloseGroup frees the variables, ledgers and values of a group and of those inside it.
func (s *Manager) CloseGroup(ctx context.Context, id uint64) error {
	return s.exclusively(ctx, func(ctx context.Context) error {
		rest, closed := s.catalogWithout(id)
		state := s.state.Load()
		s.state.Store(&pb.ProgramState{
			Values: slices.DeleteFunc(slices.Clone(state.Values), func(v *pb.Value) bool { return closed[v.Group] }),
			Kept:   state.Kept,
		})
		s.feeds.Store(new(slices.DeleteFunc(slices.Clone(s.openFeeds()), func(f *Feed) bool { return closed[f.stream.Group] })))
		return s.setCatalog(ctx, rest)
	})
}

// catalogWithout returns the catalog less a group and those inside it, and which groups that leaves out.
func (s *Manager) catalogWithout(id uint64) (rest *pb.Catalog, closed map[uint64]bool) {
	rest, closed = &pb.Catalog{}, map[uint64]bool{id: true}
	// A group comes after its parent.
	for _, group := range s.catalog.Groups {
		closed[group.Id] = closed[group.Id] || closed[group.Parent]
		if !closed[group.Id] {
			rest.Groups = append(rest.Groups, group)
		}
	}
	rest.Variables = slices.DeleteFunc(slices.Clone(s.catalog.Variables), func(v *pb.Variable) bool { return closed[v.Group] })
	return rest, closed
}

// changeGroup is change for a request that touches one group alone. If a server refuses it for lack of memory, only that
// group's partitions can disagree. So the group is dropped before any checkpoint can see it, and the others go on.
func (s *Manager) changeGroup(ctx context.Context, group uint64, request *pb.ControlRequest) error {
	err := s.change(ctx, request)
	if group == 0 || !fault.HasReason(err, fault.OutOfMemory) {
		return err
	}
	rest, _ := s.catalogWithout(group)
	return cmp.Or(s.setCatalog(ctx, rest), err)
}

// dropped reports whether an error of changeGroup cost only the group.
func (s *Manager) dropped(err error) bool { return err != nil && s.halfDone == nil }
