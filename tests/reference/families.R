# Writes families.csv and families.json, which tests/test_families.py reads. It takes the predictors
# from data.csv, with a knot at each point as in mgcv.R. From the project's root:
#
#     Rscript tests/reference/families.R

suppressPackageStartupMessages({library(mgcv); library(survival)})

folder <- "tests/reference"
d <- read.csv(file.path(folder, "data.csv"), stringsAsFactors = TRUE)
grid <- seq(0, 3, by = 0.1)
n <- nrow(d)
d$weighted_x <- sweep(as.matrix(d[startsWith(names(d), "x_")]), 2, c(0.05, rep(0.1, 29), 0.05), "*")
d$t <- matrix(grid, n, length(grid), byrow = TRUE)
eta <- 0.6 * (drop(d$weighted_x %*% (1.5 * sin(2.5 * grid))) + sin(0.8 * d$z) + 0.4 * d$v)

set.seed(2)
life <- rexp(n, exp(eta))
end <- rexp(n, 0.4)
y <- round(data.frame(
  negbin = rnbinom(n, 3, mu = exp(1 + eta)), t_ = eta + 0.4 * rt(n, 4),
  beta = pmin(pmax(rbeta(n, 12 * plogis(eta), 12 * plogis(-eta)), 1e-4), 1 - 1e-4),
  tweedie = rTweedie(exp(eta), 1.5, 0.8), ordinal = findInterval(2 * eta + rlogis(n), c(-1, 0.3, 2)),
  multinomial = max.col(cbind(0, 2 * eta, -eta) - log(matrix(rexp(3 * n), n))) - 1,
  time = ceiling(20 * pmin(life, end)), event = as.numeric(life < end)
), 4)
write.csv(y, file.path(folder, "families.csv"), row.names = FALSE)
d <- cbind(d, y)

terms <- c("s(t, by = weighted_x, bs = 'cr', k = 31)", "s(z, bs = 'cr', k = length(knots$z))", "v")
knots <- list(t = grid, z = sort(unique(d$z)))
model <- function(response) reformulate(terms, response, env = globalenv())

# The same penalties for all: `multipliers` times the integrals of the squared second derivatives.
multipliers <- c(0.2, 5)
smooths <- gam(model("t_"), data = d, knots = knots, fit = FALSE)$smooth
sp <- multipliers * sapply(smooths, function(smooth) smooth$S.scale)
fit <- function(formula, family, each = 1, ...) {
  gam(formula, family, d, knots = knots, sp = rep(sp, each), method = "REML", ...)
}
fits <- list(
  negbin = fit(model("negbin"), nb()), t = fit(model("t_"), scat(min.df = 2)),
  beta = fit(model("beta"), betar()), tweedie = fit(model("tweedie"), tw()),
  ordinal = fit(model("I(ordinal + 1)"), ocat(R = 4)),
  multinomial = fit(list(model("multinomial"), model(NULL)), multinom(2), 2),
  cox = gam(model("time"), cox.ph(), d, weights = event, knots = knots, sp = sp)
)

describe <- function(fit, name) {
  shape <- if (is.null(fit$family$getTheta)) numeric() else fit$family$getTheta(TRUE)
  predicted <- predict(fit, se.fit = TRUE)
  slopes <- startsWith(names(coef(fit)), "v")
  list(
    predictor = unname(predicted$fit), se = unname(predicted$se.fit), shape = I(unname(shape)),
    scale = fit$sig2, v = I(unname(coef(fit)[slopes])), v_se = I(sqrt(diag(fit$Vp))[slopes]),
    llf = if (name == "multinomial") -deviance(fit) / 2 else as.numeric(logLik(fit)), edf = sum(fit$edf)
  )
}

cox <- coxph(Surv(time, event) ~ v + z + strata(group), d, ties = "breslow")
curve <- summary(survfit(cox, d[1, ], conf.type = "log-log"), c(5, 15, 30))
clustered <- coxph(Surv(time, event) ~ v + z + strata(group), d, ties = "breslow", cluster = id)

# Efron's ties, in times so coarse that dozens of events share one.
d$year <- ceiling(d$time / 8)
d$count <- 1 + d$ordinal
d$share <- exp(d$v)
yearly <- Surv(year, event) ~ v + z + strata(group)
describe_efron <- function(fit) {
  curve <- summary(survfit(fit, d[1, ], conf.type = "log-log"), 1:3)
  list(
    params = unname(coef(fit)), bse = unname(sqrt(diag(vcov(fit)))), llf = fit$loglik[2],
    estimate = curve$surv, lower = curve$lower, upper = curve$upper,
    resid = unname(residuals(fit)[1:20]), trends = unname(cox.zph(fit, "rank")$table[, "chisq"])
  )
}
efron <- list(
  plain = describe_efron(coxph(yearly, d)),
  counted = describe_efron(coxph(yearly, d, weights = count, robust = FALSE)),
  sampled = unname(sqrt(diag(vcov(coxph(yearly, d, weights = share, robust = TRUE))))),
  scores = unname(residuals(coxph(yearly, d, weights = share), "score", weighted = TRUE)[1:20, ])
)
jsonlite::write_json(
  list(
    versions = lapply(list(mgcv = "mgcv", survival = "survival"), function(p) format(packageVersion(p))),
    multipliers = multipliers, fits = Map(describe, fits, names(fits)), efron = efron,
    coxph = list(
      params = unname(coef(cox)), bse = unname(sqrt(diag(vcov(cox)))), llf = cox$loglik[2],
      clustered = unname(sqrt(diag(vcov(clustered)))), concordance = unname(concordance(cox)$concordance),
      estimate = curve$surv, lower = curve$lower, upper = curve$upper,
      trends = unname(cox.zph(cox, "rank")$table[, "chisq"])
    )
  ),
  file.path(folder, "families.json"), auto_unbox = TRUE, digits = I(6)
)
