// Transcendentals as series in plain double arithmetic, because libm's last bits differ by host.
#pragma once

double series_log(double x);
double series_exp(double x);
void series_cosine_and_sine(double angle, float result[2]);
