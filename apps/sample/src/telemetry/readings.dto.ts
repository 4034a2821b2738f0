import { IsInt, IsNumber, Max, Min } from 'class-validator';

export class ReadingDto {
  /** When it was measured, in milliseconds since 1970. */
  @IsInt()
  at!: number;
}

export class GpsDto extends ReadingDto {
  @Min(-90)
  @Max(90)
  latitude!: number;

  @Min(-180)
  @Max(180)
  longitude!: number;

  @Min(0)
  speedKmh!: number;
}

export class TemperatureDto extends ReadingDto {
  @IsNumber()
  celsius!: number;
}

export class FuelDto extends ReadingDto {
  @Min(0)
  litres!: number;
}

export class EngineDto extends ReadingDto {
  @Min(0)
  rpm!: number;

  @IsNumber()
  coolantCelsius!: number;
}
