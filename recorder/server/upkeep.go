package server

import (
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (s *Server) routeUpkeep() {
	r := s.recorder
	handle(s, api.GCRoute, func(c call[api.GC]) (api.Collected, error) { return r.GC(c.ctx, c.body, c.listener) })
	handle(s, api.BudgetRoute, func(c call[api.Budget]) (api.None, error) { return api.None{}, r.SetBudget(c.body) })
	handle(s, api.RepairRoute, func(c call[api.None]) (api.Repaired, error) { return r.Repair(c.ctx, c.listener) })
	handle(s, api.DeleteSnapshotRoute, func(c call[api.None]) (jsonview.Step, error) {
		return s.maskedStepView(r.DeleteSnapshot(c.ctx, c.target, c.listener))
	})
}
