"""Problems with real observations and a known optimum, held out from the tuning of every learner."""
